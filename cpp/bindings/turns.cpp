// The native half of Turns. Its two maps are each other's adjoint, so they also give the gradients:
// for those `checked` is off, and an overflowed value flows on to the loss scaler.
#include "kernels/turns.h"

#include <algorithm>
#include <cmath>

#include "bindings/capsule.h"
#include "bindings/entry.h"
#include "core/runtime/errors.h"

namespace rk {
namespace {

constexpr const char* kTurnsCapsule = "rlhf_kernels.turns";

struct MaskTurns {
  Turns turns;
  Operand mask;  // its layout and shape, without its data
};

const MaskTurns& turns_in(Options& options) {
  return from_capsule<MaskTurns>(kTurnsCapsule, options.take("turns"));
}

Rows rows_of(const Operand& mask) {
  const Index* offsets = mask.is_ragged() ? mask.offsets->data() : nullptr;
  return {mask.row_count(), offsets, offsets ? 0 : mask.array.shape.sizes[1], {}, false, false, {}};
}

py::object find_turns(Call& call, Options&) {
  call.end_inputs();
  std::optional<Turns> turns;
  call.run([&](const Kernels&) { turns.emplace(call.rows(), table().mask_bits); });

  const Array lengths = new_array({1, {turns->count()}}, Dtype::kInt64);
  for (Index turn = 0; turn < turns->count(); ++turn) {
    reinterpret_cast<Index*>(lengths.data)[turn] = (*turns)[turn].end - (*turns)[turn].begin;
  }
  const py::tuple packed = packed_result(lengths.owner, turns->offsets());
  Operand mask{"mask", call.leader().layout, {}, call.leader().offsets};
  mask.array.shape = call.leader().array.shape;
  return py::make_tuple(to_capsule(kTurnsCapsule, MaskTurns{std::move(*turns), mask}), packed);
}

py::object sum_turns(Call& call, Options& options) {
  const Column x = call.input("x", kPerToken | kAnyValue);
  call.end_inputs();
  const MaskTurns& found = turns_in(options);
  const Turns& turns = found.turns;
  call.check_layout_of(found.mask);
  const Rows& rows = call.rows();
  const Part part = options.get<Part>("part");

  const NewArray sums = new_array({1, {turns.count()}}, call.result_type());
  bool finite;
  call.run(
      [&](const Kernels& kernels) { finite = turns.sum(kernels, rows, part, x, sums.output()); });
  if (options.get<bool>("checked") && !finite) {
    for (Index row = 0, turn = 0; row < rows.count; ++row) {
      for (; turn < (*turns.offsets())[row + 1]; ++turn) {
        const Span span = turns.span(rows, row, turn, part);
        call.check_finite("x", x, row, span.begin, span.end);
      }
    }
  }
  return py::make_tuple(packed_result(sums.owner, turns.offsets()));
}

// `per_turn` is ragged, or padded to the most turns that a response has.
void check_turn_counts(const Rows& given, const std::vector<Index>& offsets) {
  const Index count = static_cast<Index>(offsets.size()) - 1;
  if (given.count != count) {
    throw py::value_error(text("per_turn has ", given.count, " responses, but mask has ", count));
  }
  Index most = 0;
  for (Index row = 0; row < count; ++row) {
    const Index turns = offsets[row + 1] - offsets[row];
    most = std::max(most, turns);
    if (given.offsets ? given.length(row) == turns : given.width >= turns) continue;
    throw py::value_error(text("response ", row, " has ", turns, " turns in mask, but ",
                               given.length(row), " in per_turn"));
  }
  if (given.width > most && count > 0) {
    throw py::value_error(text("per_turn has ", given.width, " columns, but no response has more ",
                               "than ", most, " turns in mask"));
  }
}

py::object spread_turns(Call& call, Options& options) {
  const Column per_turn = call.input("per_turn", kPerToken | kAnyValue);
  call.end_inputs();
  const MaskTurns& found = turns_in(options);
  const std::vector<Index>& offsets = *found.turns.offsets();
  const Rows &given = call.rows(), rows = rows_of(found.mask);
  check_turn_counts(given, offsets);

  const bool checked = options.get<bool>("checked");
  std::vector<double> values(found.turns.count());
  for (Index row = 0; row < rows.count; ++row) {
    double* const own = values.data() + offsets[row];
    const Index count = offsets[row + 1] - offsets[row];
    table().to_float64(per_turn.at(row, given.origin(row)), count, own);
    for (Index turn = 0; checked && turn < count; ++turn) {
      if (std::isfinite(own[turn])) continue;
      throw BadValue(text("per_turn must be finite, got ", non_finite(own[turn]), " at response ",
                          row, ", turn ", turn));
    }
  }

  const Part part = options.get<Part>("part");
  const NewArray tokens = new_array(found.mask.array.shape, call.result_type(), !rows.offsets);
  {
    const WithoutGil released(rows.start(rows.count));
    found.turns.spread(rows, part, values, tokens.output(rows.width));
  }
  if (!rows.offsets) return py::make_tuple(tokens.owner);
  return py::make_tuple(packed_result(tokens.owner, found.mask.offsets));
}

}  // namespace

void bind_turns(py::module_& module) {
  bind_call(module, "find_turns", find_turns);
  bind_call(module, "sum_turns", sum_turns);
  bind_call(module, "spread_turns", spread_turns);
}

}  // namespace rk
