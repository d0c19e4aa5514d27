// Runs each input on standard input, which follows its 32-bit length, and prints a line for it.
#include <vector>

#include "fuzz/harness.h"

int main() {
    for (uint32_t size = 0; std::fread(&size, sizeof size, 1, stdin) == 1;) {
        // Of the exact size, so that a read past its end is caught.
        std::vector<char> input(size);
        if (size > 0 && std::fread(input.data(), size, 1, stdin) != 1) return 1;
        std::puts(exercise({input.data(), size}).c_str());
        std::fflush(stdout);
    }
}
