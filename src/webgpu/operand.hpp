// Where an operand's bytes are, as a function of a place in the job.
#pragma once

#include <array>

#include "core/problem.hpp"
#include "formats/mxfp4_strides.hpp"
#include "webgpu/dispatch.hpp"

namespace tilemul::webgpu {

struct Range {
  std::int64_t size() const { return end - begin; }

  std::int64_t begin = 0;
  std::int64_t end = 1;
};

using Box = std::array<Range, kAxes>;

struct Operand {
  bool is_mxfp4() const { return content == Content::codes || content == Content::scales; }

  // Bytes from index 0 of an axis.
  std::int64_t step_to(int axis, std::int64_t index) const;
  // The least and one more than the greatest of those.
  Range steps_over(int axis, Range indices) const;
  // In its buffer.
  Range bytes_in(const Box& box) const;
  bool ends_in_padding(const Box& box) const { return box[along].end == padded_from; }

  // Whether each quad in this box can move as one. For codes, whether each word can.
  bool has_vectors(const Box& box, std::int64_t part_depth) const;

  const char* name = "";
  Content content = Content::absent;
  Place place{};  // of index 0 on every axis
  Axis along = kN;
  std::array<std::int64_t, kAxes> strides{};
  formats::Type type = formats::Type::f32;
  // Where `along` ends, if the library's own padding fills the last quad.
  std::int64_t padded_from = -1;
  // If set, the stride of K is that of a part so deep.
  std::int64_t depth_of_step = 0;
  // For MXFP4, in place of the strides of N and K.
  formats::mx::Strides digits{};
  formats::mx::Order order = formats::mx::Order::pairs;
};

// The matrices that one job covers: the longest batch axes, at one place on the others.
class Slice {
 public:
  using Field = std::int64_t core::Offsets::*;

  Slice(const core::Batch& batch, const Addresses& addresses);
  // To the next place, if there is one.
  bool advance();

  Box box(std::int64_t m, std::int64_t n, std::int64_t k) const;

  // `field` says which of the batch's offsets are the operand's.
  Operand floats(const char* name, const core::Matrix& matrix, Field field, Axis rows, Axis columns,
                 Axis along) const;

  struct Mxfp4 {
    Operand codes;
    Operand scales;
  };
  Mxfp4 mxfp4(const char* name, const formats::QuantizedMatrix& weights, std::int64_t k,
              Field of_codes, Field of_scales) const;

 private:
  Operand placed(const char* name, Content content, const std::byte* first, Field field) const;

  const Addresses& addresses_;
  std::array<core::BatchAxis, kBatchAxes> axes_{};
  core::Batch rest_;
  std::int64_t index_ = 0;
  core::Offsets start_{};
};

}  // namespace tilemul::webgpu
