// A null GPU: one library that takes the place of the CUDA driver, the runtime and cuBLAS.
//
// A CUDA build of torch runs on it with its real allocator, generators, graph capture and Triton compiler. Kernels are
// counted and never run, and whatever is read from the device is zero. What real CUDA forbids is a violation here.
#include <dlfcn.h>
#include <driver_types.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

// All processes of a command share these through a file. __init__.py lists the same fields in the same order.
struct Counters {
  std::atomic<long> violations, kernels, synchronisations, captures, replays, triton_variants;
  std::atomic<long> devices;  // a bit for each device that has replayed a graph
  std::atomic<long> fuse;     // counts replays down; the one that reaches zero kills its process's context
};

static Counters& counters() {
  static void* file = mmap(0, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED,
                           open(getenv("NULL_GPU_COUNTERS"), O_RDWR), 0);
  return *static_cast<Counters*>(file);
}

const size_t MEMORY = 80ul << 30;
static pid_t starter;                 // the process that started the driver
static cudaError_t fault, error;      // a fault stays for good, and an error until it is asked for
static thread_local int device;
static thread_local cudaStreamCaptureMode mode;
static struct { cudaStream_t stream; long id, kernels; bool broken; } capture;

static long next_handle() {
  static std::atomic<long> handles{0x1000};
  return handles += 16;
}

static cudaError_t violation(const char* what) {
  fprintf(stderr, "NULL GPU VIOLATION: %s\n", what);
  counters().violations++;
  capture.broken = true;
  return error = cudaErrorStreamCaptureUnsupported;
}

static cudaError_t outside_capture(const char* what) { return capture.stream ? violation(what) : fault; }

static cudaError_t unless_relaxed(const char* what) {
  return mode == cudaStreamCaptureModeRelaxed ? fault : outside_capture(what);
}

static cudaError_t launch(cudaStream_t stream, dim3 grid = {}) {
  if (fault) return fault;
  if (!grid.x || !grid.y || !grid.z || grid.y > 65535 || grid.z > 65535) return violation("a grid out of bounds");
  if (capture.stream && stream != capture.stream) return violation("work on another stream during a capture");
  capture.stream ? capture.kernels++ : counters().kernels++;
  return cudaSuccess;
}

// Addresses with their sizes. Device memory is mapped with no access, so a host that touches it crashes, as it should.
struct Blocks : std::map<char*, size_t> {
  void* add(size_t size, int access) {
    void* start = mmap(0, size, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return emplace(static_cast<char*>(start), size).first->first;
  }
  bool holds(char* address) {
    auto after = upper_bound(address);
    return after != begin() && address < std::prev(after)->first + std::prev(after)->second;
  }
  size_t bytes() {
    size_t sum = 0;
    for (auto& block : *this) sum += block.second;
    return sum;
  }
};
static Blocks &on_device = *new Blocks, &pinned = *new Blocks;  // never destroyed, since torch frees memory at exit

static int attribute(int name) {  // of an H100
  static const std::map<int, int> known = {
      {cudaDevAttrMaxThreadsPerBlock, 1024},        {cudaDevAttrWarpSize, 32},
      {cudaDevAttrMaxGridDimX, 2147483647},         {cudaDevAttrMaxGridDimY, 65535},
      {cudaDevAttrMaxGridDimZ, 65535},              {cudaDevAttrMultiProcessorCount, 132},
      {cudaDevAttrMaxSharedMemoryPerBlock, 49152},  {cudaDevAttrMaxSharedMemoryPerBlockOptin, 232448},
      {cudaDevAttrMaxRegistersPerBlock, 65536},     {cudaDevAttrMaxThreadsPerMultiProcessor, 2048},
      {cudaDevAttrComputeCapabilityMajor, 9},       {cudaDevAttrComputeCapabilityMinor, 0},
  };
  return known.count(name) ? known.at(name) : 1;
}

// Each function declares only the leading arguments that it reads. 0 means success in all three interfaces.
#define SUCCEEDS(name) int name() { return 0; }
#define ANSWERS(name, Type, value) int name(Type* answer) { *answer = value; return 0; }

extern "C" {

// Devices. CUDA cannot be used in a process that was forked after the driver had started.
int cudaGetDeviceCount(int* count) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible && !*visible) return *count = 0, cudaErrorNoDevice;
  if (starter && starter != getpid()) return violation("CUDA after a fork"), cudaErrorInitializationError;
  starter = getpid();
  *count = atoi(getenv("NULL_GPUS"));
  return 0;
}
int cudaGetDevice(int* current) {
  int count;
  *current = device;
  return cudaGetDeviceCount(&count);
}
int cudaSetDevice(int chosen) {
  const char* busy = getenv("NULL_GPU_BUSY");  // the number of a device that another process holds exclusively
  if (busy && atoi(busy) == chosen) fault = cudaErrorDevicesUnavailable;
  return device = chosen, fault;
}
int cudaGetDeviceProperties(cudaDeviceProp* p) {
  *p = {};
  strcpy(p->name, "Null GPU");
  p->totalGlobalMem = MEMORY;
  p->major = attribute(cudaDevAttrComputeCapabilityMajor);
  p->warpSize = attribute(cudaDevAttrWarpSize);
  p->multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount);
  p->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  p->regsPerBlock = p->regsPerMultiprocessor = attribute(cudaDevAttrMaxRegistersPerBlock);
  p->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
  p->sharedMemPerBlockOptin = p->sharedMemPerMultiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  p->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
  p->maxBlocksPerMultiProcessor = 32;
  for (int axis = 0; axis < 3; axis++) {
    p->maxThreadsDim[axis] = axis < 2 ? p->maxThreadsPerBlock : 64;
    p->maxGridSize[axis] = attribute(cudaDevAttrMaxGridDimX + axis);
  }
  return 0;
}
int cudaDeviceGetAttribute(int* value, int name) { return *value = attribute(name), 0; }
int cuDeviceGetAttribute(int* value, int name) { return *value = attribute(name), 0; }
int cuDeviceGet(int* handle, int number) { return *handle = number, 0; }
int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* active) { return *flags = 0, *active = starter != 0, 0; }
int cudaPeekAtLastError() { return fault ? fault : error; }
int cudaGetLastError() {
  int last = cudaPeekAtLastError();
  error = cudaSuccess;
  return last;
}
static int nothing() { return 0; }
int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long, int* status) {
  if (!(*function = dlsym(RTLD_DEFAULT, name))) *function = reinterpret_cast<void*>(nothing);
  if (status) *status = 0;
  return 0;
}
ANSWERS(cudaDriverGetVersion, int, 13000) ANSWERS(cudaRuntimeGetVersion, int, 13000) ANSWERS(cuCtxGetCurrent, long, 8)
SUCCEEDS(cuInit) SUCCEEDS(cuDriverGetVersion) SUCCEEDS(cuGetErrorString) SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuCtxGetLimit) SUCCEEDS(cuCtxSetLimit)

// Memory.
int cudaMemGetInfo(size_t* free, size_t* total) { return *total = MEMORY, *free = MEMORY - on_device.bytes(), fault; }
int cudaMalloc(void** address, size_t size) {
  if (size > MEMORY - on_device.bytes()) return error = cudaErrorMemoryAllocation;
  *address = on_device.add(size, PROT_NONE);
  return unless_relaxed("cudaMalloc during a capture");
}
int cudaFree(char* address) {
  if (!address) return 0;
  munmap(address, on_device.extract(address).mapped());
  return unless_relaxed("cudaFree during a capture");
}
int cudaHostAlloc(void** address, size_t size) {
  *address = pinned.add(size, PROT_READ | PROT_WRITE);
  return unless_relaxed("cudaHostAlloc during a capture");
}
int cudaPointerGetAttributes(cudaPointerAttributes* found, char* address) {
  *found = {};
  if (on_device.holds(address)) found->type = cudaMemoryTypeDevice;
  if (pinned.holds(address)) found->type = cudaMemoryTypeHost;
  return 0;
}
int cuPointerGetAttribute(char** on_gpu, int, char* address) { return *on_gpu = address, !on_device.holds(address); }
int cudaMemcpyAsync(void* to, void*, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  if (kind != cudaMemcpyDeviceToDevice && capture.stream) return violation("a copy to or from the host in a capture");
  if (kind == cudaMemcpyDeviceToHost) memset(to, 0, size);
  return launch(stream);
}
int cudaMemsetAsync(void*, int, size_t, cudaStream_t stream) { return launch(stream); }
SUCCEEDS(cudaFreeHost) SUCCEEDS(cuPointerGetAttributes)

// Streams and events.
int cudaDeviceSynchronize() { return counters().synchronisations++, outside_capture("a wait during a capture"); }
int cudaStreamSynchronize(cudaStream_t stream) {
  counters().synchronisations++;
  return (stream == capture.stream ? outside_capture : unless_relaxed)("a wait during a capture");
}
int cudaStreamWaitEvent() { return outside_capture("a wait for another stream during a capture"); }
int cudaEventQuery() { return unless_relaxed("cudaEventQuery during a capture"); }
int cudaDeviceGetStreamPriorityRange(int* least, int* most) { return *least = 0, *most = -5, 0; }
ANSWERS(cudaStreamCreateWithPriority, long, next_handle()) ANSWERS(cudaEventCreateWithFlags, long, next_handle())
SUCCEEDS(cudaStreamQuery) SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaEventRecordWithFlags) SUCCEEDS(cudaEventDestroy)

// Graphs. A graph's handle is the number of its kernels, plus one so that it is never null.
int cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* other) { return std::swap(mode, *other), 0; }
int cudaStreamBeginCapture(cudaStream_t stream) {
  if (fault) return fault;
  capture = {stream, ++counters().captures, 0, false};
  return 0;
}
int cudaStreamEndCapture(cudaStream_t, long* graph) {
  capture.stream = nullptr;
  *graph = capture.broken ? 0 : capture.kernels + 1;
  return capture.broken ? error = cudaErrorStreamCaptureInvalidated : fault;
}
int cudaStreamIsCapturing(cudaStream_t stream, int* status) { return *status = stream && stream == capture.stream, 0; }
int cudaStreamGetCaptureInfo(cudaStream_t stream, int* status, long* id, long* graph, void*, void*, size_t* nodes) {
  if (id) *id = capture.id;
  if (graph) *graph = 1;
  if (nodes) *nodes = 0;
  return cudaStreamIsCapturing(stream, status);
}
int cudaGraphGetNodes(long graph, void*, size_t* nodes) { return *nodes = graph - 1, 0; }
int cudaGraphInstantiateWithFlags(long* executable, long graph) { return *executable = graph, 0; }
int cudaGraphLaunch(long graph) {
  if (counters().fuse > 0 && --counters().fuse == 0) fault = cudaErrorIllegalAddress;
  counters().replays++;
  counters().kernels += graph - 1;
  counters().devices |= 1 << device;
  return fault;
}
SUCCEEDS(cudaGraphDestroy) SUCCEEDS(cudaGraphExecDestroy)

// torch's kernels. `kernel<<<grid>>>()` compiles to a push, a pop and a launch.
static thread_local struct { dim3 grid; cudaStream_t stream; } pushed;
int __cudaPushCallConfiguration(dim3 grid, dim3, size_t, cudaStream_t stream) { return pushed = {grid, stream}, 0; }
int __cudaPopCallConfiguration(dim3* grid, dim3*, size_t*, cudaStream_t* stream) {
  return *grid = pushed.grid, *stream = pushed.stream, 0;
}
int __cudaLaunchKernel(void*, dim3 grid, dim3, void**, size_t, cudaStream_t stream) { return launch(stream, grid); }
int cudaLaunchKernel(void*, dim3 grid, dim3, void**, size_t, cudaStream_t stream) { return launch(stream, grid); }
int cudaLaunchKernelExC(cudaLaunchConfig_t* config) { return launch(config->stream, config->gridDim); }
int cudaFuncGetAttributes(cudaFuncAttributes* found) {
  *found = {};
  found->ptxVersion = found->binaryVersion = 90;
  found->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
  found->numRegs = 32;
  return 0;
}
void* __cudaRegisterFatBinary() { return &pushed; }
char __cudaInitModule() { return 1; }
ANSWERS(__cudaGetKernel, long, 8) ANSWERS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, int, 4)
SUCCEEDS(__cudaRegisterFunction) SUCCEEDS(__cudaRegisterVar) SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaUnregisterFatBinary) SUCCEEDS(cudaFuncSetAttribute)

// Triton's kernels. It loads one module for each variant that it has compiled.
struct Launch { dim3 grid, block; unsigned shared_memory; cudaStream_t stream; };
int cuLaunchKernelEx(Launch* config) { return launch(config->stream, config->grid); }
int cuModuleLoadData(long* module) { return counters().triton_variants++, *module = 8, 0; }
int cuFuncGetAttribute(int* value, int name) { return *value = name ? 0 : 1024, 0; }  // 0 asks for the most threads
ANSWERS(cuModuleGetFunction, long, 8)
SUCCEEDS(cuModuleUnload) SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuFuncSetCacheConfig)
SUCCEEDS(cuOccupancyMaxActiveClusters)

// cuBLAS. A product counts as one kernel.
static thread_local cudaStream_t blas_stream;
int cublasCreate_v2(long* handle) { return *handle = next_handle(), outside_capture("cublasCreate during a capture"); }
int cublasSetStream_v2(void*, cudaStream_t stream) { return blas_stream = stream, 0; }
int cublasSgemm_v2() { return launch(blas_stream); }
int cublasSgemv_v2() { return launch(blas_stream); }
int cublasSgemmStridedBatched() { return launch(blas_stream); }
int cublasLtMatmul() { return launch(capture.stream); }
int cublasLtMatmulAlgoGetHeuristic(long, long, long, long, long, long, long, int, long, int* found) {
  return *found = 1, 0;
}
SUCCEEDS(cublasDestroy_v2) SUCCEEDS(cublasSetWorkspace_v2) SUCCEEDS(cublasSetMathMode) SUCCEEDS(cublasGetMathMode)
SUCCEEDS(cublasSetPointerMode_v2) SUCCEEDS(cublasGetPointerMode_v2) SUCCEEDS(cublasLtCreate)
SUCCEEDS(cublasLtMatmulDescCreate) SUCCEEDS(cublasLtMatmulDescDestroy) SUCCEEDS(cublasLtMatmulDescSetAttribute)
SUCCEEDS(cublasLtMatrixLayoutCreate) SUCCEEDS(cublasLtMatrixLayoutDestroy) SUCCEEDS(cublasLtMatrixLayoutSetAttribute)
SUCCEEDS(cublasLtMatmulPreferenceCreate) SUCCEEDS(cublasLtMatmulPreferenceDestroy)
SUCCEEDS(cublasLtMatmulPreferenceSetAttribute)
}
