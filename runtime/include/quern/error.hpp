#pragma once

#include <stdexcept>

namespace quern {

/// The base of everything that Quern throws.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// A graph that cannot be built or planned, such as one whose shapes do not match.
class GraphError : public Error {
public:
    using Error::Error;
};

/// Data or sizes that do not fit the tensor or plan that they were given to. The object remains usable.
class ArgumentError : public Error {
public:
    using Error::Error;
};

/// A file that is missing, unreadable or malformed, or that lacks what was asked of it.
class FileError : public Error {
public:
    using Error::Error;
};

/// No device could be found, or its driver refused a call.
class DeviceError : public Error {
public:
    using Error::Error;
};

/// The device has too little memory.
class OutOfMemoryError : public DeviceError {
public:
    using DeviceError::DeviceError;
};

/// A kernel did not compile. The message holds the compiler's log.
class BuildError : public DeviceError {
public:
    using DeviceError::DeviceError;
};

/// An optimiser met a loss, gradient or rate that is not finite; a value is too large for the type that it is encoded
/// in; or a run with `DebugOptions` met a NaN, or a step that differs from its reference.
class NumericError : public Error {
public:
    using Error::Error;
};

/// A run was cancelled before its last step.
class CancelledError : public Error {
public:
    using Error::Error;
};

}  // namespace quern
