// The Python signature of a loss, which both extensions share. Tensors arrive as addresses: nothing links
// torch.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "common/call.h"

namespace dhd {

// Reads a call's arguments in order. pybind11's own reading would take as long as a small batch's kernel.
class Arguments {
 public:
  explicit Arguments(PyObject* const* values) : next_(values) {}

  int integer() { return static_cast<int>(checked(PyLong_AsLong(*next_++))); }
  int64_t wide() { return checked(PyLong_AsLongLong(*next_++)); }
  double real() { return checked(PyFloat_AsDouble(*next_++)); }
  void* address() { return reinterpret_cast<void*>(wide()); }

  const char* text() {
    const char* value = PyUnicode_AsUTF8(*next_++);
    if (!value) throw pybind11::error_already_set();
    return value;
  }

  Arguments pair() {
    PyObject* value = *next_++;
    if (!PyTuple_Check(value) || PyTuple_GET_SIZE(value) != 2) throw std::invalid_argument("expected a pair");
    return Arguments(&PyTuple_GET_ITEM(value, 0));
  }

  Matrix matrix() {
    Arguments parts = pair();
    return {parts.address(), parts.wide()};
  }

 private:
  template <class Number>
  static Number checked(Number value) {
    if (value == -1 && PyErr_Occurred()) throw pybind11::error_already_set();
    return value;
  }

  PyObject* const* next_;
};

struct WithoutGil {
  PyThreadState* state = PyEval_SaveThread();
  ~WithoutGil() { PyEval_RestoreThread(state); }
};

// A `Place` is built from the first argument, and its `run(call)` is false if there is no such kernel.
template <class Place>
PyObject* loss(PyObject*, PyObject* const* values, Py_ssize_t count) {
  try {
    if (count != 19) throw std::invalid_argument("loss takes a place and the fields of Call");
    Arguments next(values);
    const Place place(next);
    // Braces are evaluated from left to right.
    const Call call{next.text(),
                    next.integer() != 0,
                    static_cast<Dtype>(next.integer()),
                    next.integer(),
                    next.integer(),
                    next.matrix(),
                    next.matrix(),
                    next.matrix(),
                    next.integer(),
                    next.real(),
                    next.real(),
                    next.address(),
                    {next.address(), next.address()},
                    next.address(),
                    next.address(),
                    next.address(),
                    next.integer()};
    if (const WithoutGil released; !place.run(call)) {
      throw std::invalid_argument(std::string("this build has no kernel for ") + call.op + " in that dtype");
    }
    Py_RETURN_NONE;
  } catch (pybind11::error_already_set& error) {
    error.restore();
  } catch (const std::invalid_argument& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

template <class Place>
void define_loss(pybind11::module_& module) {
  static PyMethodDef functions[] = {
      {"loss", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(loss<Place>)), METH_FASTCALL,
       "Runs one pass of one loss. The arguments after the first are the fields of Call, and are not "
       "checked."},
      {}};
  if (PyModule_AddFunctions(module.ptr(), functions) < 0) throw pybind11::error_already_set();
}

}  // namespace dhd
