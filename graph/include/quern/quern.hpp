// All that an app needs to build and run graphs. To define ops, include quern/op_registry.hpp too.
#pragma once

#include "quern/atomic_file.hpp"
#include "quern/checkpoint.hpp"
#include "quern/device.hpp"
#include "quern/error.hpp"
#include "quern/gradients.hpp"
#include "quern/graph.hpp"
#include "quern/graph_file.hpp"
#include "quern/lbfgs.hpp"
#include "quern/log.hpp"
#include "quern/ops.hpp"
#include "quern/optimizer.hpp"
#include "quern/plan.hpp"
#include "quern/tensor.hpp"
#include "quern/version.hpp"
#include "quern/weight_file.hpp"
