#include "webgpu/shader.hpp"

#include "core/failure.hpp"
#include "webgpu/expand.hpp"
#include "webgpu/kernel.hpp"

namespace tilemul::webgpu {
namespace {

constexpr std::array<const char*, kRoles> kRoleNames{"a", "b", "scales", "bias", "y"};
constexpr std::array kFamilyFiles{"tile", "rows", "general", "reduce", "copy", "blocks"};

// The bytes of one load.
int unit_of(const Access& access) {
  if (!access.is_vector || access.content != Content::floats) return 4;
  return 4 * static_cast<int>(size_of(static_cast<formats::Type>(access.type)));
}

bool is_atomic(const Access& access) {
  return access.owner == kY && !access.is_vector;
}

Constants constants_of(const Shader& shader) {
  const Kernel& kernel = kKernels[shader.kernel];
  Constants constants{{"THREADS", kernel.threads},
                      {"ROWS", kernel.rows},
                      {"COLUMNS", kernel.columns},
                      {"DEPTH", kernel.depth},
                      {"BLOCKS", kernel.rows * kernel.columns / 16 / kernel.threads},
                      {"a_LOADS", std::max(kernel.rows * kernel.depth / 4 / kernel.threads, 1)},
                      {"b_LOADS", kernel.columns * kernel.depth / 4 / kernel.threads},
                      {"HAS_ACTIVATION", shader.has_activation},
                      {"IS_MISALIGNED", shader.is_misaligned}};
  for (int role = 0; role < kRoles; ++role) {
    const Access& access = shader.operands[role];
    const std::string name = kRoleNames[role];
    constants["HAS_" + name] = access.content != Content::absent ? 1 : 0;
    if (access.content == Content::absent) continue;
    constants.insert({{name + "_ALONG", access.along},
                      {name + "_KIND", access.type},
                      {name + "_UNIT", unit_of(access)},
                      {name + "_OWNS_BINDING", access.owner == role},
                      {name + "_IS_ALONG_K", access.along == kK},
                      {name + "_IS_READ", role != kY && role != kScales},
                      {name + "_IS_ATOMIC", is_atomic(access)},
                      {name + "_IS_VECTOR", access.is_vector},
                      {name + "_IS_RAGGED", access.is_ragged},
                      {name + "_IS_F32", unit_of(access) == 16},
                      {name + "_IS_FLOATS", access.content == Content::floats},
                      {name + "_IS_CODES", access.content == Content::codes},
                      {name + "_IS_SCALES", access.content == Content::scales}});
  }
  return constants;
}

Names names_of(const Access& access, int role) {
  const int words = unit_of(access) / 4;
  const std::string loaded = words == 1 ? "u32" : core::concat("vec", words, "u");
  return {{"x", kRoleNames[role]},
          {"owner", kRoleNames[access.owner]},
          {"binding", std::to_string(binding_number(role))},
          {"access", access.is_writable ? "read_write" : "read"},
          {"loaded", loaded},
          {"stored", is_atomic(access) ? "atomic<u32>" : loaded}};
}

}  // namespace

std::string source_of(const Shader& shader) {
  const Constants constants = constants_of(shader);
  std::string text;
  for (const auto& [name, value] : constants)
    text += core::concat("const ", name, " = ", value, "u;\n");
  const auto add = [&](const char* file, const Names& names = {}) {
    text += expand(kernel_file(file), constants, names);
  };
  const Family family = kKernels[shader.kernel].family;
  add("common");
  add("floats");
  if (family == Family::blocks || shader.operands[kB].content == Content::codes) add("mxfp4");
  for (int role = 0; role < kRoles; ++role) {
    const Access& access = shader.operands[role];
    if (access.content == Content::absent) continue;
    const Names names = names_of(access, role);
    add("binding", names);
    if (role == kY) {
      add(access.is_vector ? "write_vectors" : "write_elements");
    } else if (access.content == Content::floats) {
      add(access.is_vector ? "read_vectors" : "read_elements", names);
    } else if (role == kB) {
      add("read_mxfp4");
    }
  }
  if (shader.has_activation) add("activations");
  if (family <= Family::reduce) add("epilogue");
  add(kFamilyFiles[static_cast<std::size_t>(family)]);
  return text;
}

}  // namespace tilemul::webgpu
