/* telo_abi.protocol._framing: the frames of §3.1, to and from Python objects. */
#ifndef TELO_FRAMING_H
#define TELO_FRAMING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../common/envelope.h"

/* A frame's length, class and metaLength. The length counts all but its own four bytes. */
enum { HEADER = 9 };

extern PyObject *FramingError;
extern PyTypeObject ReaderType;

#endif
