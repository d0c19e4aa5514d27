// Counts and times the work of batches whose records are being dropped.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "format/packing.h"

namespace vkpulse {

class WorkSums {
  public:
    struct List {
        std::string ops;
        uint64_t copied_in = 0;  // For the thinner.
        uint64_t submits = 0;    // Not yet in the sums. It wraps, so that a refused one can be taken back.
        bool is_pending = false;
        std::vector<schema::KernelSum*> steps;  // Once it was timed; null for a barrier.
    };

    // It holds the command lists that were used last: between one and two times `room` bytes of them.
    explicit WorkSums(size_t room) : room_(room) {}

    void define(const schema::Variant& variant) {
        schema::KernelSum& sum = kernels_[variant.kernel];
        sum.kernel = variant.kernel;
        sum_of_variant_.emplace(variant.id, &sum);
    }

    void define(uint32_t id, std::string_view ops) {
        constexpr size_t kOverhead = 128;
        if (lists_.contains(id) || held_ > room_) settle();
        if (held_ > room_) {
            older_lists_ = std::exchange(lists_, {});
            held_ = 0;
        }
        lists_[id] = {std::string(ops)};
        held_ += kOverhead + ops.size();
    }

    List* find(uint32_t id) {
        if (const auto found = lists_.find(id); found != lists_.end()) return &found->second;
        auto older = older_lists_.extract(id);
        if (!older) return nullptr;
        held_ += older.mapped().ops.size();
        return &lists_.insert(std::move(older)).position->second;
    }

    // False if it names a command list that is unknown.
    bool add(const schema::Submit& submit, std::string_view ids) {
        Queue& queue = queues_[submit.queue];
        if ((submit.flags & schema::Submit::kFirstOfCall) != 0) {
            ++queue.submits;
            queue.of_call = 0;
        }
        bool is_known = true;
        for (; ids.size() >= sizeof(uint32_t); ids.remove_prefix(sizeof(uint32_t))) {
            const auto id = read_as<uint32_t>(ids);
            is_known &= count(id, 1);
            if (queue.untimed.size() == kMostInFlight) queue.untimed.pop_front();
            queue.untimed.push_back({submit.serial, id});
            ++queue.of_call;
        }
        return is_known;
    }

    // The driver refused the queue's latest call.
    void withdraw(uint32_t id) {
        Queue& queue = queues_[id];
        for (; queue.of_call > 0 && !queue.untimed.empty(); --queue.of_call) {
            count(queue.untimed.back().list, UINT64_MAX);
            queue.untimed.pop_back();
        }
    }

    // False if its batch is not among those added.
    bool add(const schema::Times& times, std::string_view stamps) {
        auto& untimed = queues_[times.queue].untimed;
        while (!untimed.empty() && static_cast<int32_t>(times.serial - untimed.front().serial) > 0) untimed.pop_front();
        if (untimed.empty() || untimed.front().serial != times.serial) return false;
        steps_.clear();
        for (; !untimed.empty() && untimed.front().serial == times.serial; untimed.pop_front()) {
            List* const list = find(untimed.front().list);
            if (list == nullptr || steps_.size() > kMostSteps) return true;
            if (list->steps.empty()) walk(*list, 0, &list->steps);
            steps_.insert(steps_.end(), list->steps.begin(), list->steps.end());
        }
        add_spans(stamps);
        return true;
    }

    void add(const schema::Thinned& earlier, std::string_view tail) {
        draws_ += earlier.draws;
        for_each<schema::QueueSum>(take_field(tail), [this](const auto& sum) {
            queues_[static_cast<uint32_t>(sum.queue)].submits += sum.submits;
        });
        for_each<schema::KernelSum>(take_field(tail), [this](const auto& sum) {
            const auto own = kernels_.find(static_cast<uint32_t>(sum.kernel));
            if (own == kernels_.end()) return;
            own->second.count += sum.count;
            own->second.amount += sum.amount;
            own->second.timed += sum.timed;
            own->second.ticks += sum.ticks;
        });
    }

    // Moves the sums into the record, and returns its tail.
    std::string take(schema::Thinned& record) {
        settle();
        record.draws = std::exchange(draws_, 0);
        std::string queues;
        for (auto& [id, queue] : queues_) {
            if (queue.submits != 0) queues.append(bytes_of(schema::QueueSum{id, std::exchange(queue.submits, 0)}));
        }
        std::string kernels;
        for (auto& [id, sum] : kernels_) {
            if (sum.count != 0 || sum.timed != 0) kernels.append(bytes_of(std::exchange(sum, {id})));
        }
        return queues.empty() && kernels.empty() ? "" : fields({queues, kernels});
    }

    template <typename Row, typename Take>
    static void for_each(std::string_view rows, const Take& take) {
        for (; rows.size() >= sizeof(Row); rows.remove_prefix(sizeof(Row))) take(read_as<Row>(rows));
    }

  private:
    static constexpr size_t kMostInFlight = 1 << 16;
    static constexpr size_t kMostSteps = 1 << 24;

    struct Submitted {
        uint32_t serial;
        uint32_t list;
    };
    struct Queue {
        uint64_t submits = 0;
        std::deque<Submitted> untimed;
        size_t of_call = 0;
    };

    bool count(uint32_t id, uint64_t submits) {
        List* const list = find(id);
        if (list == nullptr) return false;
        list->submits += submits;
        if (!std::exchange(list->is_pending, true)) pending_.push_back(list);
        return true;
    }

    void settle() {
        for (List* list : pending_) {
            walk(*list, std::exchange(list->submits, 0), nullptr);
            list->is_pending = false;
        }
        pending_.clear();
    }

    void walk(const List& list, uint64_t submits, std::vector<schema::KernelSum*>* steps) {
        using schema::Op;
        schema::KernelSum* work = &unknown_;
        schema::KernelSum* pass = &unknown_;
        for (std::string_view ops = list.ops; ops.size() >= sizeof(uint32_t);) {
            const auto op = read_as<uint32_t>(ops);
            const Op code = schema::op_code(op);
            if (code == Op::Work || code == Op::Pass) {
                const auto found = sum_of_variant_.find(schema::op_value(op));
                work = found != sum_of_variant_.end() ? found->second : &unknown_;
                work->count += submits;
                if (code == Op::Pass) pass = work;
                if (steps != nullptr) steps->push_back(work);
            } else if (code == Op::Barrier && steps != nullptr) {
                steps->push_back(nullptr);
            } else if (code == Op::Bytes) {
                work->amount += submits * read_as<uint64_t>(ops.substr(sizeof op));
            } else if (code == Op::Draws) {
                pass->amount += submits * schema::op_value(op);
                draws_ += submits * schema::op_value(op);
            }
            ops.remove_prefix(std::min(schema::op_words(op) * sizeof op, ops.size()));
        }
    }

    void add_spans(std::string_view stamps) {
        std::span<schema::KernelSum* const> rest = steps_;
        for (bool is_first = true;; is_first = false) {
            const auto steps = take_leb128(stamps);
            const auto ticks = take_leb128(stamps);
            if (!steps || !ticks || *steps > rest.size()) return;
            schema::KernelSum* alone = nullptr;
            size_t works = 0;
            for (schema::KernelSum* step : rest.first(*steps)) {
                if (step != nullptr && ++works == 1) alone = step;
            }
            rest = rest.subspan(*steps);
            if (works != 1 || is_first) continue;
            ++alone->timed;
            alone->ticks += *ticks;
        }
    }

    const size_t room_;
    size_t held_ = 0;
    std::unordered_map<uint32_t, List> lists_;
    std::unordered_map<uint32_t, List> older_lists_;
    std::vector<List*> pending_;
    std::map<uint32_t, Queue> queues_;
    std::map<uint32_t, schema::KernelSum> kernels_;
    std::unordered_map<uint32_t, schema::KernelSum*> sum_of_variant_;
    schema::KernelSum unknown_{};
    std::vector<schema::KernelSum*> steps_;
    uint64_t draws_ = 0;
};

}  // namespace vkpulse
