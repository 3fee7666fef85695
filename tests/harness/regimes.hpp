// Shapes that lead the planner down each of its routes, and cross its block sizes.
#pragma once

#include "harness/product.hpp"

#include <array>
#include <functional>

namespace tilemul::test {

struct Regime {
  const char* name;
  std::int64_t batch;  // 1 means no batch axis
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
};

// All but the first are large enough to be worth two threads.
inline constexpr std::array<Regime, 16> kRegimes = {{
    {"tiny", 1, 3, 5, 7},
    {"many rows", 1, 150, 131, 270},
    {"tall", 1, 530, 70, 65},
    {"wide", 1, 41, 1100, 70},
    {"several strips, long sums", 1, 49, 45, 2050},
    {"many rows, long sums", 1, 131, 45, 2050},
    {"one row", 1, 1, 1100, 530},
    {"three rows, long sums", 1, 3, 250, 2050},
    {"thirteen rows", 1, 13, 500, 300},
    {"thirty-two rows", 1, 32, 270, 300},
    {"one column", 1, 270, 1, 2050},
    {"deep", 1, 5, 19, 17000},
    {"deep dot product", 1, 1, 1, 300001},
    {"small batches", 300, 9, 17, 12},
    {"batches of one row", 24, 1, 130, 140},
    {"shallow", 1, 260, 1030, 3},
}};

enum class Values { integers, reals };

// A product of this size, with all three operands of one type.
Product make_product(const Regime& regime, Values values, DType type = DType::f32);

// An f32 result shows the last bit of each sum, and the epilogue has roundings of its own.
Product with_epilogue(Product product);

// Visits the product with B as [K, N], as [N, K] and packed. Each takes a route of its own. A
// thinned test gets one of the three.
void for_each_form_of_b(Product product, const std::function<void(const Product&)>& visit);

// Visits each regime with each form of B.
void for_each_route(Values values, DType type, const std::function<void(const Product&)>& visit);

}  // namespace tilemul::test
