cmake_minimum_required(VERSION 3.24)
project(dhd_kernels LANGUAGES CXX)
