// All that CUPTI's profiling headers need of CUDA's.
#pragma once

typedef int CUdevice;
typedef struct CUctx_st* CUcontext;
