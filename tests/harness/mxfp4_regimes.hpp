// Products with MXFP4 weights, of sizes that lead the planner down each of its routes.
#pragma once

#include "harness/reference.hpp"
#include "harness/regimes.hpp"

namespace tilemul::test {

// About half suit AITER's layout. The others have ragged edges, and an odd number of blocks.
inline constexpr std::array<Regime, 13> kMxfp4Regimes = {{
    {"tiny", 1, 3, 5, 32},
    {"one row", 1, 1, 1104, 576},
    {"three rows, long sums", 1, 3, 250, 2080},
    {"thirteen rows", 1, 13, 496, 320},
    {"many rows", 1, 150, 131, 288},
    {"tall", 1, 530, 48, 64},
    {"wide", 1, 41, 1100, 96},
    {"many rows, long sums", 1, 37, 48, 4160},
    {"one column", 1, 135, 1, 2080},
    {"deep", 1, 5, 16, 17024},
    {"deep dot product", 1, 1, 1, 300000},
    {"small batches", 100, 9, 17, 32},
    {"batches of one row", 24, 1, 128, 128},
}};

// A @ weights^T, with an f32 result.
Product mxfp4_product(Array a, Mxfp4Array weights, QuantizeA mode = QuantizeA::none);

// With integers, the mode leaves A as it is and the sums are exact.
Product make_mxfp4_product(const Regime& regime, Values values, QuantizeA mode,
                           DType type = DType::f32);

// Visits the product with its weights in each layout that can hold them, and packed.
void for_each_form_of_weights(Product product, const std::function<void(const Product&)>& visit);

// The counterparts of is_correct() and gives_all(), over all those forms.
void expect_in_each_form(const Target& target, const Product& product);
void expect_in_each_form(const Target& target, const Product& product, const Reference& expected);
void expect_all_in_each_form(const Target& target, const Product& product, double expected);

// Visits each regime in each mode, once packed and once in a layout that changes from one visit to
// the next. A's type changes too.
void for_each_mxfp4_route(Values values, const std::function<void(const Product&)>& visit);

}  // namespace tilemul::test
