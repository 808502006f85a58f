#pragma once

namespace quern::programs {

/// Sends on what has been printed. Throws a FileError if any of it was lost, as to a full disk or a closed pipe.
void flush_standard_output();

}  // namespace quern::programs
