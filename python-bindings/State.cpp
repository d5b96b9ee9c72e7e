#include "State.h"
#include "rnnc/Runtime/Program.h"

#include <algorithm>

namespace nb = nanobind;
using namespace rnnc;

static PyTypeObject *stateType;

static std::span<char> bytesOf(PyObject *state) {
  return {reinterpret_cast<char *>(state) + sizeof(PyVarObject),
          static_cast<size_t>(Py_SIZE(state))};
}

static int lend(PyObject *state, Py_buffer *view, int flags) {
  return PyBuffer_FillInfo(view, state, bytesOf(state).data(), Py_SIZE(state),
                           /*readonly=*/1, flags);
}

static PyObject *reset(PyObject *state, PyObject *) {
  std::ranges::fill(bytesOf(state).subspan(sizeof(StateHeader)), 0);
  return nb::none().release().ptr();
}

void python::defineState(nb::module_ &module) {
  static PyMethodDef methods[] = {
      {"reset", reset, METH_NOARGS, "Go back to the start of a stream."}, {}};
  static char description[] =
      "One stream's state, from Model.new_state. bytes(state) saves it.";
  static PyType_Slot slots[] = {
      {Py_bf_getbuffer, reinterpret_cast<void *>(lend)},
      {Py_tp_methods, methods},
      {Py_tp_doc, description},
      {}};
  static PyType_Spec spec = {
      "rnnc.State", sizeof(PyVarObject), 1,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  stateType = reinterpret_cast<PyTypeObject *>(PyType_FromSpec(&spec));
  if (!stateType)
    throw nb::python_error();
  module.attr("State") = nb::handle(stateType);
}

nb::object python::newState(Library &library, nb::handle saved) {
  nb::object state =
      nb::steal(PyType_GenericAlloc(stateType, library.stateBytes()));
  if (!state)
    throw nb::python_error();
  nb::object copy;
  std::optional<std::span<const char>> bytes;
  if (!saved.is_none()) {
    if (!PyObject_CheckBuffer(saved.ptr()))
      throw LibraryError("a saved state is bytes, not " +
                         std::string(nb::inst_name(saved).c_str()));
    copy = nb::bytes(saved);
    bytes.emplace(PyBytes_AsString(copy.ptr()), nb::len(copy));
  }
  void *own = bytesOf(state.ptr()).data();
  {
    nb::gil_scoped_release released; // It may wait for another thread's call.
    library.loadState(own, bytes);
  }
  return state;
}

std::vector<void *> python::bytesOfStates(const Library &library,
                                          const nb::tuple &states) {
  int64_t size = library.stateBytes();
  std::vector<void *> pointers;
  for (nb::handle state : states) {
    bool isState = Py_TYPE(state.ptr()) == stateType;
    if (!isState || Py_SIZE(state.ptr()) != size)
      throw LibraryError("state " + std::to_string(pointers.size()) +
                         (isState ? ": it belongs to another model"
                                  : ": it is not from new_state"));
    pointers.push_back(bytesOf(state.ptr()).data());
  }
  return pointers;
}
