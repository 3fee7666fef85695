// tilemul._core: the C ABI, function for function. _core.pyi gives the arguments' names.
#include <nanobind/nanobind.h>
#include <tilemul/tilemul.h>

#include <array>
#include <bit>
#include <cstddef>
#include <optional>

#include "dlpack.hpp"
#include "float_mode.hpp"
#include "operand.hpp"
#include "runtime.hpp"

namespace tilemul::python {
namespace {

// All of a product but its result. `settings` is _compute.py's tuple of that name.
struct Product {
  Product(nb::handle first, nb::handle second, nb::handle addend, nb::handle choices,
          nb::handle rows, const nb::tuple& settings)
      : a(first, "a"), b(second, "b") {
    b.require_device_of(a);
    if (!addend.is_none()) {
      bias.emplace(addend, "bias").require_device_of(a);
      options.bias = bias->view();
    }
    if (!choices.is_none())
      index.emplace(choices, "index", Operand::Holds::index).require_device_of(a);
    if (!rows.is_none()) {
      a_rows.emplace(rows, "a_rows", Operand::Holds::index).require_device_of(a);
      options.a_rows = a_rows->view();
    }
    options.alpha = round_to_float(nb::cast<double>(settings[0]));
    options.beta = round_to_float(nb::cast<double>(settings[1]));
    options.trans_a = nb::cast<bool>(settings[2]);
    options.trans_b = nb::cast<bool>(settings[3]);
    options.trans_batch_a = nb::cast<bool>(settings[4]);
    options.trans_batch_b = nb::cast<bool>(settings[5]);
    options.activation = nb::cast<tilemul_activation>(settings[6]);
    options.quantize_a = nb::cast<tilemul_quantize_a>(settings[7]);
    options.flush_subnormals = nb::cast<bool>(settings[8]);
  }

  nb::tuple result_shape() const {
    std::array<std::int64_t, TILEMUL_MAX_RANK> shape;
    std::int32_t rank = 2;
    if (!index) {
      check(tilemul_result_shape(a.view(), b.view(), &options, &rank, shape.data()));
      return shape_tuple(shape.data(), rank);
    }
    // With other ranks any shape will do, since the call is then refused.
    shape[0] = index->view()->rank == 1 ? index->view()->shape[0] : 0;
    shape[1] = b.view()->rank == 3 ? b.view()->shape[2 - options.trans_b] : 0;
    return shape_tuple(shape.data(), rank);
  }

  Operand a;
  Operand b;
  std::optional<Operand> bias;
  std::optional<Operand> index;
  std::optional<Operand> a_rows;
  tilemul_matmul_options options = TILEMUL_MATMUL_OPTIONS_INIT;
};

// A negative `dtype` means a's.
nb::object multiply(nb::handle a, nb::handle b, nb::handle bias, nb::handle index,
                    const nb::tuple& settings, nb::handle library, tilemul_dtype dtype,
                    bool only_explain, nb::handle a_rows) {
  Product call(a, b, bias, index, a_rows, settings);
  const nb::tuple result =
      allocate(library, call.result_shape(), dtype < 0 ? call.a.view()->dtype : dtype);
  const Operand y(result[1], "out");
  y.require_device_of(call.a);
  const Site site(y.device(), library);
  call.options.stream = site.stream();
  call.options.executor = site.executor();
  if (site.flushes_subnormals()) call.options.flush_subnormals = 1;
  if (only_explain) {
    const char* text = nullptr;
    check(tilemul_explain(site.context(), call.a.view(), call.b.view(), y.view(), &call.options,
                          &text));
    return nb::str(text);
  }
  // On a GPU, scratch memory comes from the arrays' own allocator, which knows of captured graphs.
  Memory workspace;
  if (site.is_gpu() && !call.index) {
    // A product that uses none asks only for the room to align it. matmul reports any error.
    constexpr std::size_t kAlignment = 64;
    std::size_t bytes = 0;
    const tilemul_status status = tilemul_workspace_size(
        site.context(), call.a.view(), call.b.view(), y.view(), &call.options, &bytes);
    if (status == TILEMUL_OK && bytes >= kAlignment) workspace = Memory(library, bytes);
    call.options.workspace = workspace.data;
    call.options.workspace_size = workspace.size;
  }
  site.run([&](tilemul_context* context) {
    if (!call.index)
      return tilemul_matmul(context, call.a.view(), call.b.view(), y.view(), &call.options);
    return tilemul_gather_matmul(context, call.a.view(), call.b.view(), call.index->view(),
                                 y.view(), &call.options);
  });
  return result[0];
}

nb::tuple inspect(nb::handle description, const char* name) {
  const Operand operand(description, name);
  return nb::make_tuple(shape_tuple(operand.view()->shape, operand.view()->rank),
                        operand.view()->dtype);
}

tilemul_pack_options pack_options(bool trans_b, bool trans_batch_b, const Site& site) {
  return {sizeof(tilemul_pack_options), trans_b, trans_batch_b, site.stream(), site.executor()};
}

PackedHandle pack(nb::handle weights, bool trans_b, bool trans_batch_b, nb::handle library) {
  const Operand b(weights, "b");
  const Site site(b.device(), library);
  const tilemul_pack_options options = pack_options(trans_b, trans_batch_b, site);
  tilemul_packed* packed = nullptr;
  Memory memory;
  if (site.is_gpu()) {
    std::size_t bytes = 0;
    check(tilemul_packed_size(site.context(), b.view(), &options, &bytes));
    memory = Memory(library, bytes);
  }
  site.run([&](tilemul_context* context) {
    if (!site.is_gpu()) return tilemul_pack(context, b.view(), &options, &packed);
    return tilemul_pack_into(context, b.view(), &options, memory.data, memory.size, &packed);
  });
  return {packed, memory.owner};
}

void unpack(const PackedHandle& self, nb::handle weights, bool trans_b, bool trans_batch_b,
            nb::handle library) {
  const Operand b(weights, "b");
  const Site site(b.device(), library);
  const tilemul_pack_options options = pack_options(trans_b, trans_batch_b, site);
  site.run([&](tilemul_context* context) {
    return tilemul_unpack(context, self.packed.get(), b.view(), &options);
  });
}

PackedHandle select(const PackedHandle& self, std::int64_t index) {
  tilemul_packed* part = nullptr;
  check(tilemul_packed_select(self.packed.get(), index, &part));
  return {part, self.memory};
}

// `rule` is empty, or the two fields that MXFP4's options have beyond the others'.
template <class Options, class... Rule>
void convert(tilemul_status (*function)(tilemul_context*, const tilemul_view*, const tilemul_view*,
                                        const Options*),
             nb::handle source, nb::handle target, nb::handle library, Rule... rule) {
  const Operand from(source, "x");
  const Operand to(target, "out");
  const Site site(from.device(), library);
  const Options options{sizeof options, site.stream(), site.executor(), rule...};
  site.run([&](tilemul_context* context) {
    return function(context, from.view(), to.view(), &options);
  });
}

template <auto Function>
void convert_any(nb::handle source, nb::handle target, nb::handle library) {
  convert(Function, source, target, library);
}

template <auto Function>
void convert_mxfp4(nb::handle source, nb::handle target, tilemul_scale_rule rule,
                   nb::handle library) {
  convert(Function, source, target, library, rule, 0);
}

// The fields of _formats.py's Format.
nb::list formats() {
  nb::list all;
  for (std::size_t i = 0; const tilemul_format* format = tilemul_format_at(i); ++i) {
    all.append(nb::make_tuple(format->name, format->dtype, format->block, format->block_bytes,
                              format->can_quantize != 0, format->has_scaling != 0));
  }
  return all;
}

nb::tuple mxfp4_extents(std::int32_t layout, std::int64_t n, std::int64_t k) {
  std::array<std::int64_t, 2> data{};
  std::array<std::int64_t, 2> scales{};
  check(tilemul_mxfp4_extents(layout, n, k, data.data(), scales.data()));
  return nb::make_tuple(shape_tuple(data.data(), 2), shape_tuple(scales.data(), 2));
}

void define(nb::module_& module) {
  // Daemon threads and module globals may hold packed weights until the process ends.
  nb::set_leak_warnings(false);
  nb::class_<PackedHandle>(module, "PackedHandle")
      .def_prop_ro(
          "nbytes",
          [](const PackedHandle& self) { return tilemul_packed_nbytes(self.packed.get()); })
      .def("select", select)
      .def("unpack", unpack);
  module.def("multiply", multiply, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("inspect", inspect);
  module.def("inspect_bytes", [](nb::handle description, const char* name) {
    const Operand operand(description, name, Operand::Holds::bytes);
    return shape_tuple(operand.view()->shape, operand.view()->rank);
  });
  module.def("inspect_side", [](nb::handle description, const char* name) {
    const Operand operand(description, name, Operand::Holds::side);
    return nb::make_tuple(shape_tuple(operand.view()->shape, operand.view()->rank),
                          operand.view()->dtype);
  });
  module.def("pack", pack);
  module.def("formats", formats);
  module.def("quantize", convert_any<tilemul_quantize>);
  module.def("dequantize", convert_any<tilemul_dequantize>);
  module.def("mxfp4_quantize", convert_mxfp4<tilemul_mxfp4_quantize>);
  module.def("mxfp4_convert", convert_mxfp4<tilemul_mxfp4_convert>);
  module.def("mxfp4_extents", mxfp4_extents);
  module.def("export_as_bf16", export_as_bf16);
  module.def("mark_as_read_only_copy", mark_as_read_only_copy);
  module.def("float32_bits",
             [](double value) { return std::bit_cast<std::uint32_t>(round_to_float(value)); });
  module.def("open_device", [](std::int32_t type, std::int32_t index) {
    context_of(device_of(type, index, "the array"));
  });
  module.def("borrow_torch_threads", borrow_torch_threads);
  module.def("set_num_threads", set_num_threads);
  module.def("get_num_threads", [] { return tilemul_get_num_threads(context_of()); });
  module.def("version", tilemul_version);
}

}  // namespace
}  // namespace tilemul::python

NB_MODULE(_core, module) {
  tilemul::python::define(module);
}
