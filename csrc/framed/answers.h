/* A queue of short answers, which a thread writes to a socket without the GIL. carriers/_framed.pyi has its methods. */
#ifndef TELO_ANSWERS_H
#define TELO_ANSWERS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

extern PyTypeObject AnswersType;

#endif
