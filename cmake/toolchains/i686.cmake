# 32-bit x86, with the compiler of g++-i686-linux-gnu, or else that of g++-multilib.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR i686)
find_program(CMAKE_CXX_COMPILER NAMES i686-linux-gnu-g++ c++)
# The x87 unit rounds differently, and leaves its flags in the program's thread.
set(CMAKE_CXX_FLAGS_INIT "-m32 -msse2 -mfpmath=sse")
