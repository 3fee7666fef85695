// Letting go of the GIL, in a thread that may outlive the interpreter.
//
// Before version 3.14, Python ends a daemon thread that asks for the GIL during shutdown, by
// unwinding its stack. That would run our destructors without the GIL, and then abort in nanobind's
// handler. So the thread stops where it is until the process ends, as later versions make it do.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <array>

namespace tilemul::python {

namespace nb = nanobind;

// `call` may use only Python's C interface, so that nothing but that unwinding is caught.
template <class Call>
auto or_stop_for_good(const Call& call) {
  try {
    return call();
  } catch (...) {
    while (true) pause();
  }
}

// Returns call(), which must not throw.
template <class Call>
auto without_gil(const Call& call) {
  PyThreadState* thread = PyEval_SaveThread();
  const auto result = call();
  or_stop_for_good([&] { PyEval_RestoreThread(thread); });
  return result;
}

// Any Python code may give the GIL to another thread for a while.
template <class... Handles>
nb::object call_method(nb::handle self, nb::handle name, const Handles&... arguments) {
  const std::array all{self.ptr(), arguments.ptr()...};
  PyObject* result = or_stop_for_good(
      [&] { return PyObject_VectorcallMethod(name.ptr(), all.data(), all.size(), nullptr); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace tilemul::python
