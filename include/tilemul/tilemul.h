/* tilemul's C ABI:  Y = activation(alpha * op(A) @ op(B) + beta * bias)
 *
 * A function that can fail returns a status, and tilemul_last_error() then names the cause. A call
 * that is refused has written nothing. Every function may be called from many threads at once. */
#ifndef TILEMUL_TILEMUL_H
#define TILEMUL_TILEMUL_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define TILEMUL_API __attribute__((visibility("default")))
#else
#define TILEMUL_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define TILEMUL_MAX_RANK 64

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef int32_t tilemul_status;
enum {
  TILEMUL_OK = 0,
  TILEMUL_INVALID_ARGUMENT = 1,
  TILEMUL_UNSUPPORTED_TYPE = 2,
  TILEMUL_OUT_OF_MEMORY = 3,
  TILEMUL_DEVICE_ERROR = 4, /* the device or instruction set is absent, or its driver failed */
  TILEMUL_INTERNAL_ERROR = 5
};

/* The message of this thread's latest failure. It lasts until this thread's next failure. */
TILEMUL_API const char* tilemul_last_error(void);

/* "major.minor.patch" */
TILEMUL_API const char* tilemul_version(void);

/* ---- Views ----------------------------------------------------------------------------------- */

typedef int32_t tilemul_dtype;
enum {
  TILEMUL_F32 = 0,
  TILEMUL_F16 = 1,
  TILEMUL_BF16 = 2,
  TILEMUL_MXFP4 = 3, /* weights: see "MXFP4" below */
  TILEMUL_E8M0 = 4,  /* the scales of MXFP4 weights */
  TILEMUL_I32 = 5,   /* these two are for the index of tilemul_gather_matmul() */
  TILEMUL_I64 = 6,
  TILEMUL_Q8_0 = 7, /* GGUF's blocks: see "Quantised weights" below */
  TILEMUL_Q4_0 = 8,
  TILEMUL_Q4_1 = 9,
  TILEMUL_Q5_0 = 10,
  TILEMUL_Q5_1 = 11,
  TILEMUL_Q2_K = 12,
  TILEMUL_Q3_K = 13,
  TILEMUL_Q4_K = 14,
  TILEMUL_Q5_K = 15,
  TILEMUL_Q6_K = 16,
  TILEMUL_IQ4_NL = 17,
  TILEMUL_IQ4_XS = 18,
  TILEMUL_INT4 = 19, /* codes with side arrays: see tilemul_scaling */
  TILEMUL_INT8 = 20,
  TILEMUL_FP8 = 21,
  TILEMUL_NVFP4 = 22,
  TILEMUL_U8 = 23,  /* zero points */
  TILEMUL_E4M3 = 24 /* the scales of NVFP4 */
};

enum {
  TILEMUL_DEVICE_CPU = 0,
  TILEMUL_DEVICE_CUDA = 1,
  TILEMUL_DEVICE_HIP = 2,
  TILEMUL_DEVICE_WEBGPU = 3 /* see tilemul/webgpu.h */
};

typedef struct tilemul_device {
  int32_t type;
  int32_t index;
} tilemul_device;

enum {
  TILEMUL_LAYOUT_STRIDED = 0, /* for MXFP4, the standard layout */
  TILEMUL_LAYOUT_PACKED = 1,  /* only in what tilemul_packed_view() returns */
  TILEMUL_LAYOUT_AITER = 2,   /* for MXFP4 */
  TILEMUL_LAYOUT_GGUF = 3,    /* for quantised weights in blocks */
  TILEMUL_LAYOUT_NVIDIA = 4   /* for MXFP4 */
};

enum { TILEMUL_VIEW_READ_ONLY = 1 /* refuse this view as an output */ };

/* An array in the caller's memory. Fields left zero mean f32, on the CPU, dense and row-major. */
typedef struct tilemul_view {
  void* data; /* element [0, 0, ...], at any alignment; may be NULL if there are no elements */
  tilemul_dtype dtype;
  tilemul_device device;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* in elements, of any sign; NULL for dense and row-major */
  uint32_t flags;
  int32_t layout;
  const void* layout_data; /* the tilemul_view of MXFP4's scales, or a tilemul_scaling */
} tilemul_view;

/* ---- Contexts -------------------------------------------------------------------------------- */

/* A device, with the threads and the scratch memory that calls on it reuse. */
typedef struct tilemul_context tilemul_context;

/* `device` is "cpu" (or NULL), "cuda:N", "hip:N" or "webgpu". No thread starts until a call needs
 * it. */
TILEMUL_API tilemul_status tilemul_context_create(const char* device, tilemul_context** context);

/* No call on the context may still be running. NULL is ignored. */
TILEMUL_API void tilemul_context_destroy(tilemul_context* context);

TILEMUL_API tilemul_device tilemul_context_device(const tilemul_context* context);

/* The most threads that one call uses, the caller's included. 0 restores the default, which is
 * TILEMUL_NUM_THREADS if set, and otherwise the process's CPUs, capped by cgroup quotas and by
 * OMP_NUM_THREADS. */
TILEMUL_API tilemul_status tilemul_set_num_threads(tilemul_context* context, int32_t count);
TILEMUL_API int32_t tilemul_get_num_threads(const tilemul_context* context);

/* The host's threads, lent for a call in place of the context's. `parallel_for` must call
 * fn(arg, i) once for each i in [0, n) and return when all have returned. It may do so in any
 * order and on any threads, even one after another: tasks never wait for each other. */
typedef struct tilemul_executor {
  int32_t num_threads; /* how many tasks can usefully run at once */
  void (*parallel_for)(void* self, int64_t n, void (*fn)(void* arg, int64_t i), void* arg);
  void* self;
} tilemul_executor;

/* ---- The operation --------------------------------------------------------------------------- */

typedef int32_t tilemul_activation;
enum {
  TILEMUL_ACTIVATION_NONE = 0,
  TILEMUL_ACTIVATION_RELU = 1,
  TILEMUL_ACTIVATION_GELU = 2,
  TILEMUL_ACTIVATION_GELU_TANH = 3,
  TILEMUL_ACTIVATION_SILU = 4,
  TILEMUL_ACTIVATION_SIGMOID = 5,
  TILEMUL_ACTIVATION_TANH = 6
};

/* What becomes of A before it meets the weights. Rounded, each 32 along K have their own scale. */
typedef int32_t tilemul_quantize_a;
enum {
  TILEMUL_QUANTIZE_A_NONE = 0,  /* it is used as it is */
  TILEMUL_QUANTIZE_A_INT8 = 1,  /* for quantised weights but FP8: -127..127, times amax / 127 */
  TILEMUL_QUANTIZE_A_MXFP4 = 2, /* for MXFP4 weights: rounded to MXFP4 by the even rule */
  /* For any weights: the fastest way for this call that is no less accurate than INT8. It may round
   * A and quantised weights to bf16, and a row's bits may depend on its batch. With f32 and f16
   * weights it changes nothing. */
  TILEMUL_QUANTIZE_A_AUTO = 3
};

/* Start from TILEMUL_MATMUL_OPTIONS_INIT. Wherever options are taken, NULL means the defaults. */
typedef struct tilemul_matmul_options {
  size_t size; /* sizeof this struct, so that it can grow */
  float alpha;
  float beta;
  int32_t trans_a; /* swap the last two axes; ignored at rank 1 */
  int32_t trans_b;
  int32_t trans_batch_a; /* first move axis 0 to the last but one */
  int32_t trans_batch_b;
  const tilemul_view* bias; /* broadcasts to Y; disjoint from Y, or exactly Y */
  tilemul_activation activation;
  tilemul_quantize_a quantize_a;
  void* stream;    /* a GPU's stream, or WebGPU's command encoder; NULL on the CPU */
  void* workspace; /* scratch memory at any alignment; NULL lets the library provide it */
  size_t workspace_size;
  const tilemul_executor* executor;
  int32_t flush_subnormals;   /* lets the call take subnormals as zero, which some CPUs do faster */
  int32_t reserved;           /* 0 */
  const tilemul_view* a_rows; /* for tilemul_gather_matmul() alone */
} tilemul_matmul_options;

#define TILEMUL_MATMUL_OPTIONS_INIT                                                                \
  {                                                                                                \
    sizeof(tilemul_matmul_options), 1.0F, 1.0F, 0, 0, 0, 0, NULL, 0, 0, NULL, NULL, 0, NULL, 0, 0, \
        NULL                                                                                       \
  }

TILEMUL_API tilemul_status tilemul_matmul(tilemul_context* context, const tilemul_view* a,
                                          const tilemul_view* b, const tilemul_view* y,
                                          const tilemul_matmul_options* options);

/* The next three read no element, so the views' `data` may be NULL. */

/* The shape that Y must have. `shape` needs room for the larger of the two operands' ranks. */
TILEMUL_API tilemul_status tilemul_result_shape(const tilemul_view* a, const tilemul_view* b,
                                                const tilemul_matmul_options* options,
                                                int32_t* rank, int64_t* shape);

/* The bytes of workspace that this call needs, at this thread count or with this executor. */
TILEMUL_API tilemul_status tilemul_workspace_size(tilemul_context* context, const tilemul_view* a,
                                                  const tilemul_view* b, const tilemul_view* y,
                                                  const tilemul_matmul_options* options,
                                                  size_t* bytes);

/* The kernel, tiles and threads of this call, as text for people: its wording may change. The
 * first line names the kernel. `*text` lasts until this thread's next tilemul_explain(). */
TILEMUL_API tilemul_status tilemul_explain(tilemul_context* context, const tilemul_view* a,
                                           const tilemul_view* b, const tilemul_view* y,
                                           const tilemul_matmul_options* options,
                                           const char** text);

/* ---- Mixtures of experts --------------------------------------------------------------------- */

/* y[i] = activation(alpha * op(a)[i] @ op(b)[index[i]] + beta * bias[index[i]])
 *
 * op(a) is [M, K], op(b) is [E, K, N], `index` is [M] with values in [0, E), and y is [M, N]. The
 * bias broadcasts to [E, N] and is disjoint from y. Only the CPU has this.
 *
 * With the option `a_rows`, an index of the shape [M], row i takes op(a)[a_rows[i]], and op(a) may
 * have any number of rows. So a token that goes to several experts need not be copied. */
TILEMUL_API tilemul_status tilemul_gather_matmul(tilemul_context* context, const tilemul_view* a,
                                                 const tilemul_view* b, const tilemul_view* index,
                                                 const tilemul_view* y,
                                                 const tilemul_matmul_options* options);

/* Workspace that is enough whatever the index holds. It reads no element. */
TILEMUL_API tilemul_status tilemul_gather_workspace_size(
    tilemul_context* context, const tilemul_view* a, const tilemul_view* b,
    const tilemul_view* index, const tilemul_view* y, const tilemul_matmul_options* options,
    size_t* bytes);

/* ---- Quantised weights ----------------------------------------------------------------------- */

/* A view of quantised weights has the shape of its elements, [..., N, K], where K is a multiple of
 * the format's block; [K] is one row. As B it needs trans_b. Its strides count bytes, and the last
 * is 1. With TILEMUL_LAYOUT_GGUF a row is whole blocks, as in a GGUF file. For GGUF's formats but
 * MXFP4, TILEMUL_LAYOUT_STRIDED means the same. GPUs take MXFP4 alone. */

/* The rows of these formats hold only codes, with the low bits of a byte first. Their layout is
 * TILEMUL_LAYOUT_STRIDED, and `layout_data` points to a tilemul_scaling.
 *
 *   INT4, INT8   (code - zero) * scale, for unsigned codes; without zeros, zero is 8 or 128
 *   FP8          E4M3 * scale
 *   NVFP4        E2M1 * (scale * tensor_scale), with TILEMUL_E4M3 scales for groups of 16
 *
 * Side arrays are floats unless it says otherwise, with any strides. They have the weights' rank,
 * and the shape [..., N / rows, K / group], rounded up. An axis before the last may be 1, and then
 * broadcasts. Start from TILEMUL_SCALING_INIT. */
typedef struct tilemul_scaling {
  size_t size;
  const tilemul_view* scales;
  const tilemul_view* zeros;        /* NULL, TILEMUL_U8 or floats */
  const tilemul_view* tensor_scale; /* NULL for 1; its last axis is 1 */
  int64_t group; /* weights of a row that share a scale: a multiple of 16, or 0 for all */
  int64_t rows;  /* rows that share a scale; 0 means 1 */
} tilemul_scaling;

#define TILEMUL_SCALING_INIT \
  { sizeof(tilemul_scaling), NULL, NULL, NULL, 0, 0 }

/* The library owns these, and later releases may add fields at the end. */
typedef struct tilemul_format {
  const char* name; /* such as "q4_k" */
  tilemul_dtype dtype;
  int32_t gguf_type; /* its number in GGUF files and in ggml, or -1 */
  int32_t block;     /* weights in a block */
  int32_t block_bytes;
  int32_t group;        /* weights that share a scale, or 0 if the caller says */
  int32_t can_quantize; /* whether tilemul_quantize() makes it */
  int32_t has_scaling;  /* whether its views need a tilemul_scaling */
} tilemul_format;

/* NULL unless `dtype` is a format of quantised weights. */
TILEMUL_API const tilemul_format* tilemul_format_info(tilemul_dtype dtype);

/* Lists the formats, from 0. NULL follows the last. */
TILEMUL_API const tilemul_format* tilemul_format_at(size_t index);

typedef struct tilemul_quantize_options {
  size_t size;
  void* stream;
  const tilemul_executor* executor;
} tilemul_quantize_options;

#define TILEMUL_QUANTIZE_OPTIONS_INIT \
  { sizeof(tilemul_quantize_options), NULL, NULL }

/* Each of these fills `to`, which has the shape of `from` and is disjoint from it. Floats take any
 * type and strides, and weights any layout but PACKED. */

/* Floats to quantised weights. A block that holds NaN or infinity, or a value beyond the format's
 * range, becomes all NaN. */
TILEMUL_API tilemul_status tilemul_quantize(tilemul_context* context, const tilemul_view* from,
                                            const tilemul_view* to,
                                            const tilemul_quantize_options* options);

/* Quantised weights to floats: to f32, and from there to the type of `to`. */
TILEMUL_API tilemul_status tilemul_dequantize(tilemul_context* context, const tilemul_view* from,
                                              const tilemul_view* to,
                                              const tilemul_quantize_options* options);

/* ---- MXFP4 ----------------------------------------------------------------------------------- */

/* MXFP4 has blocks of 32, and more layouts. In those, `layout_data` points to the view of its
 * scales, which are TILEMUL_E8M0 and have the same leading axes.
 *
 *   layout    bytes of a row   the scales' last two extents, with C = K / 32
 *   STRIDED   K / 2            N, C
 *   GGUF      17 C             none: they are among the data, and `layout_data` is NULL
 *   NVIDIA    K / 2            N rounded up to 128, C rounded up to 4
 *   AITER     K / 2            N rounded up to 256 (or to any multiple of 32), C rounded up to 8
 *
 * AITER needs N to be a multiple of 16 and K of 64. Its data and scales, and NVIDIA's scales, are
 * shuffled, so their last two axes must be dense, and neither layout takes trans_batch_b. Padding
 * may hold anything. */

/* The extents, in bytes, of the dense data and scales of an [n, k] matrix. GGUF's scales are 0 x 0.
 */
TILEMUL_API tilemul_status tilemul_mxfp4_extents(int32_t layout, int64_t n, int64_t k,
                                                 int64_t data[2], int64_t scales[2]);

/* How a block's scale follows from its largest magnitude, m * 2^p with 1 <= m < 2. It is 2^(p - 2),
 * or twice that if: */
typedef int32_t tilemul_scale_rule;
enum {
  TILEMUL_SCALE_EVEN = 0,  /* m >= 1.75, as in AITER's Triton quantiser */
  TILEMUL_SCALE_FLOOR = 1, /* never, as in the OCP specification and ggml */
  TILEMUL_SCALE_CEIL = 2,  /* m > 1 */
  TILEMUL_SCALE_RCEIL = 3  /* m > 1.5, as in NVIDIA's recipe */
};

typedef struct tilemul_mxfp4_options {
  size_t size;
  void* stream;
  const tilemul_executor* executor;
  tilemul_scale_rule rule; /* for quantising */
  int32_t reserved;        /* 0 */
} tilemul_mxfp4_options;

#define TILEMUL_MXFP4_OPTIONS_INIT \
  { sizeof(tilemul_mxfp4_options), NULL, NULL, 0, 0 }

/* These take their views as tilemul_quantize() does. */

/* Floats to MXFP4: to nearest, ties to even. A block that holds NaN or infinity becomes all NaN. */
TILEMUL_API tilemul_status tilemul_mxfp4_quantize(tilemul_context* context,
                                                  const tilemul_view* from, const tilemul_view* to,
                                                  const tilemul_mxfp4_options* options);

/* MXFP4 to floats. */
TILEMUL_API tilemul_status tilemul_mxfp4_dequantize(tilemul_context* context,
                                                    const tilemul_view* from,
                                                    const tilemul_view* to,
                                                    const tilemul_mxfp4_options* options);

/* MXFP4 to another layout, without loss. */
TILEMUL_API tilemul_status tilemul_mxfp4_convert(tilemul_context* context, const tilemul_view* from,
                                                 const tilemul_view* to,
                                                 const tilemul_mxfp4_options* options);

/* ---- Packed weights -------------------------------------------------------------------------- */

/* Constant weights laid out once for a device. They are immutable, threads may share them, and
 * they may outlive their context. Their bytes are no file format. */
typedef struct tilemul_packed tilemul_packed;

typedef struct tilemul_pack_options {
  size_t size;
  int32_t trans_b; /* applied when packing, so matmul takes neither flag with packed weights */
  int32_t trans_batch_b;
  void* stream;
  const tilemul_executor* executor;
} tilemul_pack_options;

#define TILEMUL_PACK_OPTIONS_INIT \
  { sizeof(tilemul_pack_options), 0, 0, NULL, NULL }

TILEMUL_API tilemul_status tilemul_pack(tilemul_context* context, const tilemul_view* b,
                                        const tilemul_pack_options* options,
                                        tilemul_packed** packed);

/* The bytes that tilemul_pack_into() needs. It reads no element. */
TILEMUL_API tilemul_status tilemul_packed_size(tilemul_context* context, const tilemul_view* b,
                                               const tilemul_pack_options* options, size_t* bytes);

/* Packs into the caller's memory, at any alignment. It must stay in place and unchanged for as
 * long as the result, or a part taken from it, is used. */
TILEMUL_API tilemul_status tilemul_pack_into(tilemul_context* context, const tilemul_view* b,
                                             const tilemul_pack_options* options, void* memory,
                                             size_t bytes, tilemul_packed** packed);

/* Writes the weights back, bit for bit, to `b`, which `options` describe as they do for packing.
 * MXFP4 goes to any layout. Side arrays need the same group and types, and nothing in them may be
 * shared: packing gives each row its own. */
TILEMUL_API tilemul_status tilemul_unpack(tilemul_context* context, const tilemul_packed* packed,
                                          const tilemul_view* b,
                                          const tilemul_pack_options* options);

/* What to pass as B. Its shape is that of op(B), [..., K, N]. It lasts as long as `packed`. */
TILEMUL_API const tilemul_view* tilemul_packed_view(const tilemul_packed* packed);

/* The bytes of packed data that these weights cover, padding included. */
TILEMUL_API size_t tilemul_packed_nbytes(const tilemul_packed* packed);

/* Parts share the whole's memory and keep it alive; each is destroyed on its own. */

/* Entry `index` of the first batch axis. */
TILEMUL_API tilemul_status tilemul_packed_select(const tilemul_packed* packed, int64_t index,
                                                 tilemul_packed** part);

/* Columns [begin, end) of each matrix. `begin` is a multiple of the column alignment. */
TILEMUL_API tilemul_status tilemul_packed_columns(const tilemul_packed* packed, int64_t begin,
                                                  int64_t end, tilemul_packed** part);
TILEMUL_API int64_t tilemul_packed_column_alignment(const tilemul_packed* packed);

/* NULL is ignored. */
TILEMUL_API void tilemul_packed_destroy(tilemul_packed* packed);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif /* TILEMUL_TILEMUL_H */
