// The layer's reader of tuning files.
#include "tuning/tuning_file.h"

#include "fuzz/harness.h"

std::string exercise(std::string_view input) {
    const auto file = vkpulse::tuning::TuningFile::decode(input);
    if (!file.refusal.empty()) {
        require(file.winners.empty(), "a refused file has no winners");
        return file.refusal;
    }
    size_t shapes = 0;
    for (const auto& winner : file.winners) {
        for (const auto* shader : {&winner.original, &winner.tuned}) {
            require(shader->module < file.modules.size(), "a shader's module exists");
            for (const auto& constant : shader->constants)
                require(constant.offset + constant.size <= shader->constant_values.size(), "a constant has its value");
        }
        for (const auto& shape : winner.shapes) {
            for (const auto& word : shape.pushed) require(word.index < file.push_words, "a compared word is kept");
        }
        shapes += winner.shapes.size();
    }
    return std::to_string(file.winners.size()) + " winners, " + std::to_string(shapes) + " shapes";
}
