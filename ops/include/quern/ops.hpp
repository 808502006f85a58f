// Each function adds to the graph of its operands, and throws a GraphError if they do not suit it.
#pragma once

#include "quern/ops/attention.hpp"
#include "quern/ops/construction.hpp"
#include "quern/ops/copies.hpp"
#include "quern/ops/elementwise.hpp"
#include "quern/ops/images.hpp"
#include "quern/ops/indexing.hpp"
#include "quern/ops/norms.hpp"
#include "quern/ops/positions.hpp"
#include "quern/ops/products.hpp"
#include "quern/ops/recurrent.hpp"
#include "quern/ops/reductions.hpp"
#include "quern/ops/sampling.hpp"
#include "quern/ops/sorting.hpp"
#include "quern/ops/views.hpp"
