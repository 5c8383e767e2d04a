#include "bindings/allocator.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "bindings/python.h"
#include "core/runtime/pool.h"

namespace rk {
namespace {

// By address. Never destroyed: arrays may outlive static destructors.
auto& blocks = *new std::unordered_map<const void*, std::unique_ptr<Block>>;

void* take_block(void*, std::size_t bytes) try {
  auto block = std::make_unique<Block>(std::max<std::size_t>(bytes, 1));
  void* const data = block->data();
  blocks[data] = std::move(block);
  return data;
} catch (const std::bad_alloc&) {
  return nullptr;  // NumPy's error names the size and the shape
}

void* take_zeros(void*, std::size_t count, std::size_t size) {
  void* const data = take_block(nullptr, count * size);
  return data ? std::memset(data, 0, count * size) : nullptr;
}

void drop_block(void*, void* data, std::size_t) { blocks.erase(data); }

void* resize_block(void*, void* old, std::size_t bytes) {
  void* const data = take_block(nullptr, bytes);
  if (!data || !old) return data;
  std::memcpy(data, old, std::min(bytes, blocks[old]->size()));
  blocks.erase(old);
  return data;
}

// NumPy's PyDataMem_Handler, and below the place of PyDataMem_SetHandler in its table. Both are
// part of its stable ABI, so the build needs no NumPy.
struct Handler {
  char name[127] = "rlhf_kernels";
  std::uint8_t version = 1;
  void* context = nullptr;
  decltype(&take_block) malloc = take_block;
  decltype(&take_zeros) calloc = take_zeros;
  decltype(&resize_block) realloc = resize_block;
  decltype(&drop_block) free = drop_block;
};
constexpr int kSetHandler = 304;

// While it lives, this thread's new arrays are in the pool.
class UsingPool {
 public:
  UsingPool()
      : before_(py::reinterpret_steal<py::object>(numpy().set_handler(numpy().ours.ptr()))) {
    if (!before_) throw py::error_already_set();
  }
  ~UsingPool() { Py_XDECREF(numpy().set_handler(before_.ptr())); }

 private:
  struct NumPy {
    PyObject* (*set_handler)(PyObject*);  // returns the one before
    py::object ours;
  };

  static const NumPy& numpy() {
    PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<NumPy> storage;
    const auto load = [] {
      static Handler handler;
      const py::object version = py::module_::import("numpy").attr("__version__");
      const bool is_first_major = version.attr("startswith")("1.").cast<bool>();
      const char* core = is_first_major ? "numpy.core.multiarray" : "numpy._core.multiarray";
      const py::capsule api = py::module_::import(core).attr("_ARRAY_API");
      return NumPy{
          reinterpret_cast<PyObject* (*)(PyObject*)>(api.get_pointer<void*>()[kSetHandler]),
          py::capsule(&handler, "mem_handler")};
    };
    return storage.call_once_and_store_result(load).get_stored();
  }

  py::object before_;
};

}  // namespace

std::pair<py::array, bool> pooled_array(const py::dtype& type, py::array::ShapeContainer sizes) {
  const UsingPool in_pool;
  const py::array array(type, std::move(sizes));
  return {array, blocks.at(array.data())->is_fresh()};
}

}  // namespace rk
