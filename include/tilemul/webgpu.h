/* What WebGPU adds to tilemul.h.
 *
 * WebGPU has buffers and no pointers. So a buffer gets a made-up address, which goes in a view's
 * `data`, with any offset added. It must never be dereferenced. A call's `stream` is a
 * WGPUCommandEncoder, and NULL submits the call at once.
 *
 * WebGPU's handles are `void*` here, so webgpu.h is not needed. */
#ifndef TILEMUL_WEBGPU_H
#define TILEMUL_WEBGPU_H

#include <tilemul/tilemul.h>

/* NOLINTBEGIN(modernize-*): this header is C. */
#ifdef __cplusplus
extern "C" {
#endif

/* A program's own device. Start from TILEMUL_WEBGPU_HOST_INIT. */
typedef struct tilemul_webgpu_host {
  size_t size;
  void* instance; /* WGPUInstance */
  void* adapter;  /* WGPUAdapter, or NULL. It tells how large the GPU is likely to be */
  void* device;   /* WGPUDevice */
  /* Finds a function of the program's WebGPU by its name, such as "wgpuQueueSubmit", or gives NULL.
   * Leave it NULL if the program links that as a shared library. */
  void* (*find_function)(const char* name);
} tilemul_webgpu_host;

#define TILEMUL_WEBGPU_HOST_INIT \
  { sizeof(tilemul_webgpu_host), NULL, NULL, NULL, NULL }

/* A context on the program's device, with an index and addresses that no other context has. It
 * keeps references to the instance and the device. Its calls use the device's error scopes, so no
 * other thread may use those meanwhile. */
TILEMUL_API tilemul_status tilemul_webgpu_adopt(const tilemul_webgpu_host* host,
                                                tilemul_context** context);

/* The context's WGPUInstance and WGPUDevice, with no new reference. */
TILEMUL_API tilemul_status tilemul_webgpu_device(tilemul_context* context, void** instance,
                                                 void** device);

/* Each of these two gives the address of a buffer's first byte, and holds a reference to the buffer
 * until tilemul_webgpu_release(). A new buffer is all zeros. The program's own needs the Storage
 * usage, and has the same address however often it is registered. It must not be mapped during a
 * call: wgpu-native aborts on that, and gives no way to ask. */
TILEMUL_API tilemul_status tilemul_webgpu_allocate(tilemul_context* context, size_t bytes,
                                                   void** address);
TILEMUL_API tilemul_status tilemul_webgpu_register(tilemul_context* context, void* buffer,
                                                   void** address);

/* Calls that have been made on the buffer still finish. NULL is ignored. */
TILEMUL_API tilemul_status tilemul_webgpu_release(tilemul_context* context, void* address);

/* The WGPUBuffer that an address is in, with no new reference, and how far in. */
TILEMUL_API tilemul_status tilemul_webgpu_locate(tilemul_context* context, const void* address,
                                                 void** buffer, size_t* offset);

/* Copies between the host's memory and an address. Both follow all that has been submitted, and
 * reading waits for it. Other threads' calls on the device wait for the read. */
TILEMUL_API tilemul_status tilemul_webgpu_write(tilemul_context* context, void* address,
                                                const void* from, size_t bytes);
TILEMUL_API tilemul_status tilemul_webgpu_read(tilemul_context* context, void* to,
                                               const void* address, size_t bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif /* TILEMUL_WEBGPU_H */
