// vkpulse._decoder: the schema's records as NumPy types, and a trace's bytes as NumPy tables.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <memory>
#include <numeric>
#include <system_error>

#include "decoder/decoder.h"
#include "format/protocol.h"

namespace py = pybind11;

namespace vkpulse {
namespace {

template <typename T>
py::array to_array(std::vector<T>& values) {
    auto owned = std::make_unique<std::vector<T>>(std::move(values));
    const py::capsule owner(owned.get(), [](void* vector) { delete static_cast<std::vector<T>*>(vector); });
    const std::vector<T>* kept = owned.release();
    return py::array_t<T>(std::ssize(*kept), kept->data(), owner);
}

py::list to_list(const std::vector<std::string_view>& texts) {
    py::list list;
    for (const std::string_view text : texts) list.append(py::bytes(text));
    return list;
}

py::dict to_dict(decoded::Tables& tables) {
    py::dict listed;
    const auto add = [&]<typename Record>(decoded::Listed<Record>& rows) {
        listed[py::int_(Record::kType)] =
            py::make_tuple(to_array(rows.records), to_array(rows.streams), to_list(rows.tails));
    };
    std::apply([&](auto&... rows) { (add(rows), ...); }, tables.listed);
    std::apply([&](auto&... rows) { (add(rows), ...); }, tables.of_frames);

    using namespace py::literals;
    decoded::Executions& executions = tables.executions;
    return py::dict("listed"_a = listed, "batches"_a = to_array(tables.batches), "layouts"_a = to_array(tables.layouts),
                    "sites"_a = to_array(tables.sites), "tallies"_a = to_array(tables.tallies),
                    "sequence"_a = to_array(tables.sequence), "members"_a = to_array(tables.members),
                    "cells"_a = to_array(tables.cells),
                    "executions"_a = py::make_tuple(to_array(executions.batch), to_array(executions.site),
                                                    to_array(executions.offset), to_array(executions.duration),
                                                    to_array(executions.flags)),
                    "barrier_gaps"_a =
                        py::make_tuple(to_array(tables.barrier_gaps.execution), to_array(tables.barrier_gaps.duration)),
                    "label_parents"_a = to_array(tables.label_parents), "label_texts"_a = to_list(tables.label_texts),
                    "first_batches"_a = to_array(tables.first_batches), "executed"_a = to_array(tables.executed),
                    "thinned_submits"_a = to_array(tables.thinned_submits),
                    "thinned_work"_a = to_array(tables.thinned_work), "counts"_a = to_array(tables.counts),
                    "unreadable_submits"_a = tables.unreadable_submits);
}

// A large file takes minutes, and Ctrl-C must not wait for that.
void check_signals() {
    const py::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

template <typename Read>
py::dict decode_with(const Read& read) {
    Container container;
    decoded::Tables tables;
    try {
        const py::gil_scoped_release unlocked;
        container = read();
        tables = decode_trace(container);
    } catch (const std::system_error& error) {
        throw std::invalid_argument(error.code().message());
    }
    py::dict result = to_dict(tables);
    result["cut_off"] = tables.cut_off;
    result["damaged"] = tables.damaged;
    result["impossible_records"] = tables.impossible_records;
    result["is_sampled"] = container.is_sampled;
    return result;
}

py::dict decode(const py::buffer& source) {
    const py::buffer_info buffer = source.request();
    const std::string_view bytes(static_cast<const char*>(buffer.ptr), buffer.size * buffer.itemsize);
    return decode_with([&] { return read_container(bytes); });
}

py::dict decode_file(int file, uint64_t size, int64_t begin, int64_t end, uint64_t memory) {
    const Window window{begin, end < kLongestTrace ? std::optional(end) : std::nullopt};
    return decode_with([&] { return read_container(file, size, window, memory, check_signals); });
}

// For each stream, the records of each chunk.
py::list thin_file(int file, uint64_t size, uint64_t memory) {
    const Container container = read_container(file, size, {}, memory, check_signals);
    py::list streams;
    for (const Container::Stream& stream : container.streams) streams.append(to_list(stream.chunks));
    return streams;
}

// A stable counting sort, several times as fast as NumPy's argsort and gather. Keys outside [0, count) are left out.
// Returns the values, and where those of each key begin.
py::tuple group_by(const py::array_t<int32_t>& key_array, const py::array_t<int64_t>& value_array, uint32_t count) {
    const auto keys = key_array.unchecked<1>();
    const auto values = value_array.unchecked<1>();
    if (keys.size() != values.size()) throw std::invalid_argument("each value needs a key");
    std::vector<int64_t> bounds(size_t{count} + 1);
    for (py::ssize_t row = 0; row < keys.size(); ++row) {
        if (const auto key = static_cast<uint32_t>(keys(row)); key < count) ++bounds[key + 1];
    }
    std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
    py::array_t<int64_t> grouped(static_cast<py::ssize_t>(bounds.back()));
    int64_t* const output = grouped.mutable_data();
    std::vector<int64_t> next = bounds;
    for (py::ssize_t row = 0; row < keys.size(); ++row) {
        if (const auto key = static_cast<uint32_t>(keys(row)); key < count) output[next[key]++] = values(row);
    }
    return py::make_tuple(grouped, to_array(bounds));
}

void register_tables() {
    using namespace decoded;
    PYBIND11_NUMPY_DTYPE(Batch, submitted, returned, seen, wait_began, harvested, first_tick, span, open_span,
                         stamp_gap, cost, queue, layout, thread, flags, stamps, timed);
    PYBIND11_NUMPY_DTYPE(Layout, first_tally, draws, tallies, works, barriers, groups, first_site, last_site);
    PYBIND11_NUMPY_DTYPE(Site, amount, variant, label, group, group_size);
    PYBIND11_NUMPY_DTYPE(Tally, site, count);
    PYBIND11_NUMPY_DTYPE(Member, group, variant, count);
    PYBIND11_NUMPY_DTYPE(ThinnedSubmits, gap, queue, count);
    PYBIND11_NUMPY_DTYPE(ThinnedWork, gap, kernel, count, amount, timed, ticks);
    PYBIND11_NUMPY_DTYPE(Cell, time, batch, site, count, flags);
}

py::dict register_records() {
    using namespace schema;
    py::dict records;
#define VKPULSE_RECORD(Record, ...)            \
    PYBIND11_NUMPY_DTYPE(Record, __VA_ARGS__); \
    records[#Record] = py::make_tuple(Record::kType, py::dtype::of<Record>())
    VKPULSE_RECORD(Process, time, wall_time, pid, parent);
    VKPULSE_RECORD(Device, uuid, id, api_version, driver_version, vendor, product, type, tick_period, lanes);
    VKPULSE_RECORD(Queue, id, device, family, index, flags, timestamp_bits);
    VKPULSE_RECORD(Module, hash);
    VKPULSE_RECORD(Kernel, hash, module, id, device, kind, width, height, views);
    VKPULSE_RECORD(Name, hash, source, kernel, reserved);
    VKPULSE_RECORD(Variant, id, kernel, words);
    VKPULSE_RECORD(Compile, time, duration, device, kernel, pipelines, thread, own_duration, cache, reserved);
    VKPULSE_RECORD(Frame, time, process_cpu, thread_cpu, uploaded, offscreen, surface, device, thread, source,
                   present_mode, width, height);
    VKPULSE_RECORD(Blocked, time, duration, cpu, device, thread, kind, reserved);
    VKPULSE_RECORD(ThreadTime, begin, end, cpu, runnable, thread, reserved);
    VKPULSE_RECORD(Geometry, time, pixels, draws, uncounted_draws, vertices, primitives, vertex_bytes,
                   buffered_vertices, assembled_vertices, assembled_primitives, vertex_invocations, before_clipping,
                   after_clipping, fragments, device, kernel, measured, offscreen);
    VKPULSE_RECORD(DrawCount, time, vertices, vertex_bytes, buffered_vertices, pixels, draws, uncounted_draws,
                   blended_draws, offscreen, pass, kernel);
    VKPULSE_RECORD(DrawSample, time, duration, assembled_vertices, vertex_invocations, fragment_invocations, passed,
                   draws, runs, pass, kernel, flags, reserved);
    VKPULSE_RECORD(Memory, time, used, peak, storage_peak, heap_used, heap_peak, heap_size, device, type, flags, heap,
                   heap_flags, allocations);
    VKPULSE_RECORD(HeapBudget, time, budget, usage, device, heap);
    VKPULSE_RECORD(Reading, time, value, device, quantity, source, duration);
    VKPULSE_RECORD(CommandList, id);
    VKPULSE_RECORD(Submit, time, queue, serial, thread, flags);
    VKPULSE_RECORD(Returned, time, queue, result);
    VKPULSE_RECORD(Times, time, first_tick, queue, serial, cost);
    VKPULSE_RECORD(Outcomes, queue, serial);
    VKPULSE_RECORD(Seen, time, wait_began, queue, serial);
    VKPULSE_RECORD(Clock, time, tick, device, uncertainty);
    VKPULSE_RECORD(QueueLabel, queue, begins);
    VKPULSE_RECORD(Notice, data_lost);
    VKPULSE_RECORD(Timing, time, mode, budget_ppm);
    VKPULSE_RECORD(Upkeep, cost);
    VKPULSE_RECORD(Lost, time, device, reserved);
    VKPULSE_RECORD(ProcessState, pid, state, code, is_command);
    VKPULSE_RECORD(Counts, submits, batches, draws, device, reserved);
    VKPULSE_RECORD(FinalCount, executions, kernel, reserved);
    VKPULSE_RECORD(FirstUse, kernel, queue, serial);
    VKPULSE_RECORD(Gap, begin, end, dropped);
    VKPULSE_RECORD(Mark, time, number, definitions);
    VKPULSE_RECORD(Thinned, begin, end, draws, is_unread, reserved);
    VKPULSE_RECORD(Substitute, order, id, kernel);
    VKPULSE_RECORD(Trial, time, duration, execution, substitute, variant);
    VKPULSE_RECORD(Obstacle, order, kernel, reserved);
    VKPULSE_RECORD(AccessList, device, id, first_version);
    VKPULSE_RECORD(SyncEvent, handle, value, stages, kind, device, queue, thread, first, count);
    VKPULSE_RECORD(BarrierTrial, duration, command_buffer, device, leaves_out);
    VKPULSE_RECORD(CounterSamples, begin, end, uuid, columns, gpus);
    VKPULSE_RECORD(Check, order, shape, variant);
    VKPULSE_RECORD(Applied, order, count, shape, check, variant, is_final);
    VKPULSE_RECORD(Executable, kernel, index, stages, subgroup_size);
    return records;
}

py::dict register_messages() {
    using namespace protocol;
    py::dict records;
    VKPULSE_RECORD(Fetch, session, definitions, segment, order_record);
    VKPULSE_RECORD(Leave, session);
    VKPULSE_RECORD(SetTiming, mode);
    VKPULSE_RECORD(Refusal, request);
    VKPULSE_RECORD(Update, session, definitions, segment, next_segment, started, begin, end, batches_before,
                   batches_after, mode, flags, next_order_record, order_bytes);
    VKPULSE_RECORD(Farewell, session, end, batches, pauses);
    VKPULSE_RECORD(Watch, session, request, definitions, nth, slower_than, question, flags);
    VKPULSE_RECORD(ReadCapture, request, offset);
    VKPULSE_RECORD(Release, request);
    VKPULSE_RECORD(CaptureStatus, session, request, definitions, defined, executions, execution, slow, size, stage,
                   question, variant, position, works, marker, later_submits, passed_over, next_frame);
    VKPULSE_RECORD(Piece, request, offset, checksum, reserved);
    VKPULSE_RECORD(Replace, session, request, definitions, nth, offset, size, question, flags, turns, trials_per_grid);
    VKPULSE_RECORD(ReplaceStatus, session, request, definitions, defined, executions, trials_begun, trials_ended,
                   received, stage, question);
    VKPULSE_RECORD(Confirm, session, request, definitions, offset, size, question, reserved);
    VKPULSE_RECORD(ConfirmStatus, session, request, definitions, defined, received, stage, question);
#undef VKPULSE_RECORD
    return records;
}

py::dict register_access_rows() {
    using namespace schema;
    using namespace py::literals;
    PYBIND11_NUMPY_DTYPE(AccessCommand, kind, variant, label);
    PYBIND11_NUMPY_DTYPE(AccessRange, begin, end, base, space, resource, command, set, binding, usage, flags);
    PYBIND11_NUMPY_DTYPE(BarrierMasks, src_stages, src_access, dst_stages, dst_access, event, command, flags);
    return py::dict("AccessCommand"_a = py::dtype::of<AccessCommand>(), "AccessRange"_a = py::dtype::of<AccessRange>(),
                    "BarrierMasks"_a = py::dtype::of<BarrierMasks>());
}

void define_protocol(py::module_& module) {
    PYBIND11_NUMPY_DTYPE(protocol::Head, magic, version, format, type, fixed_size);
    module.attr("MESSAGES") = register_messages();
    module.attr("MESSAGE_HEAD") = py::dtype::of<protocol::Head>();
    module.attr("PROTOCOL_MAGIC") = py::bytes(protocol::kMagic.data(), protocol::kMagic.size());
    module.attr("PROTOCOL_VERSION") = protocol::kVersion;
    module.attr("LARGEST_REPLY") = protocol::kLargestReply;
    module.attr("HAS_STRETCH") = protocol::Update::kHasStretch;
    module.attr("MORE") = protocol::Update::kMore;
    module.attr("BY_SHAPE") = protocol::Watch::kByShape;
    module.attr("BY_LABEL") = protocol::Watch::kByLabel;
    module.attr("EACH_KERNEL") = protocol::Watch::kEachKernel;
    PYBIND11_NUMPY_DTYPE(protocol::SubstituteHead, counter_bytes, address_low, address_high, output_set, stage, flags);
    module.attr("SUBSTITUTE_HEAD") = py::dtype::of<protocol::SubstituteHead>();
    module.attr("BEFORE_ORIGINAL") = protocol::SubstituteHead::kBeforeOriginal;
    module.attr("ONLY_ON_COPIES") = protocol::SubstituteHead::kOnlyOnCopies;
    PYBIND11_NUMPY_DTYPE(protocol::Output, set, binding, is_read);
    module.attr("OUTPUT") = py::dtype::of<protocol::Output>();
    PYBIND11_NUMPY_DTYPE(protocol::ShapeQuestion, size, shape, x, y, z);
    module.attr("SHAPE_QUESTION") = py::dtype::of<protocol::ShapeQuestion>();
    PYBIND11_NUMPY_DTYPE(protocol::ShapeAnswer, shape, clearance, check);
    module.attr("SHAPE_ANSWER") = py::dtype::of<protocol::ShapeAnswer>();
    module.attr("CHECKED") = protocol::Replace::kChecked;
    module.attr("APPLIED") = protocol::Replace::kApplied;
    using Question = protocol::ReplaceQuestion;
    PYBIND11_NUMPY_DTYPE(Question, variant, needs_code, api_version, vendor, subgroup_size, subgroup_operations,
                         abilities, most_shared_bytes);
    module.attr("REPLACE_QUESTION") = py::dtype::of<Question>();
    using namespace py::literals;
    module.attr("ABILITIES") = py::dict(
        "addresses"_a = Question::kAddresses, "subgroup_clock"_a = Question::kSubgroupClock,
        "device_clock"_a = Question::kDeviceClock, "int64"_a = Question::kInt64,
        "vertex_stores"_a = Question::kVertexStores, "fragment_stores"_a = Question::kFragmentStores,
        "vertex_subgroups"_a = Question::kVertexSubgroups, "fragment_subgroups"_a = Question::kFragmentSubgroups,
        "alpha_to_coverage"_a = Question::kAlphaToCoverage);
    module.attr("PIECE_BYTES") = protocol::ReadCapture::kPieceBytes;
}

}  // namespace
}  // namespace vkpulse

PYBIND11_MODULE(_decoder, module) {
    using namespace vkpulse;
    // pybind11 would import it inside std::call_once, where the exception for a Ctrl-C aborts the process.
    py::module_::import("numpy");
    register_tables();
    PYBIND11_NUMPY_DTYPE(schema::StreamHeader, magic, version, streams_after, length);
    module.attr("RECORDS") = register_records();
    module.attr("ACCESS_ROWS") = register_access_rows();
    module.attr("STREAM_HEADER") = py::dtype::of<schema::StreamHeader>();
    module.attr("MAGIC") = py::bytes(schema::kMagic.data(), schema::kMagic.size());
    module.attr("FORMAT_VERSION") = schema::kFormatVersion;
    module.attr("PACKED_VERSION") = schema::kPackedVersion;
    module.attr("GRID_WORDS") = schema::kGridWords;
    module.attr("FIRST_OF_CALL") = schema::Submit::kFirstOfCall;
    module.attr("WAITS") = schema::Submit::kWaits;
    module.attr("ALTERED") = schema::Submit::kAltered;
    module.attr("BATCH_SERIALISED") = decoded::Batch::kSerialised;
    module.attr("HAS_FIRST_EXECUTION") = decoded::Batch::kHasFirstExecution;
    module.attr("ALONE") = int{decoded::kAlone};
    module.attr("SERIALISED") = int{decoded::kSerialised};
    module.attr("COLD") = int{decoded::kCold};
    module.attr("FIRST_OF_SPAN") = int{decoded::kFirstOfSpan};
    module.attr("RAN") = int{decoded::kRan};
    module.attr("SKIPPED") = int{decoded::kSkipped};
    module.attr("MAYBE_SKIPPED") = int{decoded::kMaybeSkipped};
    module.attr("INDIRECT") = schema::Variant::kIndirect;
    module.attr("CONDITIONAL") = schema::Variant::kConditional;
    define_protocol(module);
    module.def("decode", &decode, py::arg("trace"));
    module.def("decode_file", &decode_file);
    module.def("group_by", &group_by);
    module.def("thin_file", &thin_file);
}
