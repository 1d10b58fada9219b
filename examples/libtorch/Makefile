# TORCH is an unpacked libtorch, or by default the folder of the torch that Python has.
PYTHON ?= python
TORCH ?= $(shell $(PYTHON) -c "from importlib.util import find_spec; print(*find_spec('torch').submodule_search_locations)")
OUT ?= classify

$(OUT): classify.cpp
	$(CXX) -std=c++20 $(CXXFLAGS) -isystem "$(TORCH)/include" $< -o "$@" -L"$(TORCH)/lib" -Wl,-rpath,"$(TORCH)/lib" -ltorch_cpu -lc10
