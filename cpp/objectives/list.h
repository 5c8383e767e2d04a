// Every policy objective.
#pragma once

#include <variant>

#include "objectives/cispo.h"
#include "objectives/dppo.h"
#include "objectives/gmpo.h"
#include "objectives/gspo.h"
#include "objectives/ppo_clip.h"
#include "objectives/sapo.h"

namespace rk {

using Objective = std::variant<PpoClip, Gspo, Cispo, Sapo, Gmpo, Dppo>;

}  // namespace rk
