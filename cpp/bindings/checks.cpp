// Call's checks, and the messages that name an argument and a place.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "bindings/call.h"
#include "core/runtime/arguments.h"
#include "core/runtime/errors.h"

namespace rk {
namespace {

// Tokens [start, start + count) of a row.
std::vector<double> fetch(const Rows& rows, const Column& column, Index row, Index start,
                          Index count) {
  std::vector<double> values(count);
  table().to_float64(column.at(row, rows.origin(row) + start), count, values.data());
  return values;
}

// Calls visit(start, count) along a row, in steps that bound the memory of fetch().
template <class Visit>
void in_steps(const Rows& rows, Index row, Visit visit) {
  constexpr Index kStep = 1024;
  for (Index start = 0; start < rows.length(row); start += kStep) {
    check_signals();
    visit(start, std::min(kStep, rows.length(row) - start));
  }
}

bool has_valid_token(const Rows& rows, Index row) {
  if (!rows.mask.data) return rows.length(row) > 0;
  bool found = false;
  in_steps(rows, row, [&](Index start, Index count) {
    for (const double entry : fetch(rows, rows.mask, row, start, count)) found |= entry != 0;
  });
  return found;
}

bool follows(unsigned rules, double number) {
  if (!std::isfinite(number)) return std::isnan(number) && (rules & kMissing);
  if (rules & kFraction) return number >= 0 && number <= 1;
  return !(rules & kNonNegative) || number >= 0;  // a branch on a reward's sign is unpredictable
}

std::string broken_rule(unsigned rules, double number) {
  if (!std::isfinite(number)) return text(" must be finite, got ", non_finite(number));
  if (rules & kFraction) return text(" must be between 0 and 1, got ", number);
  return text(" must not be negative, got ", number);
}

}  // namespace

std::string Call::place(Index row, Index token) const {
  if (token < 0) return text(" at response ", row);
  return one_row_ ? text(" at response ", token) : text(" at response ", row, ", token ", token);
}

void Call::check_layout(const Argument& argument) const {
  const Operand& first = leader();
  const bool per_token = argument.rules & kPerToken;
  if (per_token && argument.is_ragged() != first.is_ragged()) {
    const Operand& padded = first.is_ragged() ? argument : first;
    const Operand& ragged = first.is_ragged() ? first : argument;
    throw py::type_error(text("per-token arguments must be all padded or all ragged, but ",
                              padded.name, " is padded (", padded.describe(), ") and ", ragged.name,
                              " is ", ragged.describe(),
                              ": convert one, with np.array(rows), Ragged.to_padded or "
                              "Ragged.from_padded"));
  }
  if (per_token && !argument.is_ragged() && argument.array.shape != first.array.shape) {
    throw py::value_error(text(argument.name, " has ", argument.describe(), ", but ", first.name,
                               " has ", first.describe()));
  }
  if (positions_ || (argument.rules & kOneNumber)) return;
  if (argument.row_count() != first.row_count()) {
    throw py::value_error(text(argument.name, " has ", argument.row_count(), " responses, but ",
                               first.name, " has ", first.row_count()));
  }
  if (!argument.is_ragged() || argument.offsets == first.offsets ||
      *argument.offsets == *first.offsets) {
    return;
  }
  const auto [own, other] =
      std::mismatch(argument.offsets->begin(), argument.offsets->end(), first.offsets->begin());
  throw py::value_error(text("response ", own - argument.offsets->begin() - 1, " has ",
                             other[0] - other[-1], " tokens in ", first.name, ", but ",
                             own[0] - own[-1], " in ", argument.name));
}

void Call::check_numbers(const Argument& argument) const {
  const unsigned rules = argument.rules;
  const bool per_response = rules & kPerResponse;
  for (Index row = 0; row < static_cast<Index>(argument.numbers.size()); ++row) {
    const double number = argument.numbers[row];
    if (rules & kWhole) check_whole(argument.name, number, argument.array.dtype, row, -1);
    if (follows(rules, number)) continue;
    if (per_response && (rules & kOnTokens) && !has_valid_token(rows_, row)) continue;
    throw BadValue(text(argument.name, broken_rule(rules, number), per_response ? place(row) : ""));
  }
}

void Call::check_mask_entry(double entry, Index row, Index token) const {
  if (entry == 0 || entry == 1) return;
  throw BadValue(text("mask must be 0 or 1, got ", std::string(py::repr(py::float_(entry))),
                      place(row, token)));
}

void Call::check_value(const char* name, double value, Index row, Index token) const {
  if (std::isfinite(value)) return;
  throw BadValue(text(name, " must be finite, got ", non_finite(value), place(row, token)));
}

void Call::check_whole(const char* name, double value, Dtype dtype, Index row, Index token) const {
  if (is_whole(value, dtype)) return;
  const bool is_rounded = std::isfinite(value) && std::trunc(value) == value;
  throw BadValue(text(name, " must be whole numbers, got ",
                      std::string(py::repr(py::float_(value))), place(row, token),
                      is_rounded ? ", which its float type may have rounded: pass integers" : ""));
}

void Call::check_finite(const char* name, const Column& column, Index row, Index begin,
                        Index end) const {
  check_signals();
  const std::vector<double> values = fetch(rows_, column, row, begin, end - begin);
  for (Index at = begin; at < end; ++at) check_value(name, values[at - begin], row, at);
}

void Call::check_tokens(Index row) const {
  in_steps(rows_, row, [&](Index start, Index count) {
    const std::vector<double> mask = rows_.mask.data ? fetch(rows_, rows_.mask, row, start, count)
                                                     : std::vector<double>(count, 1);
    for (Index at = 0; at < count; ++at) check_mask_entry(mask[at], row, start + at);
    for (const Argument& argument : arguments_) {
      if (!(argument.rules & kPerToken) || (argument.rules & kAnyValue)) continue;
      const std::vector<double> values = fetch(rows_, argument.column, row, start, count);
      const Dtype dtype = argument.column.at(row, 0).dtype;
      for (Index at = 0; at < count; ++at) {
        if (mask[at] == 0) continue;
        if (argument.rules & kWhole) check_whole(argument.name, values[at], dtype, row, start + at);
        check_value(argument.name, values[at], row, start + at);
      }
    }
  });
}

// The loops only flag a bad value, which costs them little. This reads the inputs again, and raises
// for the first. There may be none: the difference of two finite values can raise the flag too.
void Call::find_bad_input() const {
  for (Index row = 0; row < rows_.count; ++row) check_tokens(row);
  for (const Argument& argument : arguments_) {
    if (needs_float64_ || !(argument.rules & kPerResponse) || !(argument.rules & kOnTokens))
      continue;
    for (Index row = 0; row < rows_.count; ++row) {
      if (std::abs(argument.numbers[row]) <= FLT_MAX || !has_valid_token(rows_, row)) continue;
      throw BadValue(text(argument.name, " is too large for float32 tokens, got ",
                          argument.numbers[row], place(row)));
    }
  }
}

}  // namespace rk
