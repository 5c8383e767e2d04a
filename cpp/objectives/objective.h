// What a policy objective is given and what it returns. An objective is a struct with:
//
//   kName              the `_struct_name` of its Python class
//   fields(visit)      its options, by the names of that class's fields; None keeps the default
//   operator()(token)  its Surrogate
//   row_term(token)    optional: its mean over the response becomes operator()'s second argument
#pragma once

#include "core/simd/exp.h"
#include "core/simd/wide.h"

namespace rk {
namespace {

// V is a vector: one token in each lane.
template <class V>
struct Token {
  V log_prob, old_log_prob, advantage;
  V ratio;        // exp(log_prob - old_log_prob), with the log-ratio capped
  V ratio_slope;  // the ratio, or 0 past the cap

  RK_INLINE V log_ratio() const { return log_prob - old_log_prob; }
};

// The token's loss is -advantage * value.
template <class V>
struct Surrogate {
  V value;
  V slope;          // with respect to the token's log-probability
  Mask<V> clipped;  // whether a clip or the cap changed the value; counted in `clip_fraction`
};

}  // namespace
}  // namespace rk
