/* A compiled description of a message's body. Walking one recurses only as deep as the message table does. */
#ifndef TELO_SHAPE_H
#define TELO_SHAPE_H

#include "codec.h"

typedef enum { VALUE, FLAG, WHOLE, TEXT, CHOICE, ITEMS, ENTRIES, RECORD } NodeKind;

typedef struct Node {
    NodeKind kind;
    PyObject *name; /* interned, if this is a record's member */
    bool required, nullable, exactly_one;
    double least, most; /* a Whole's bounds; `least` is also the fewest items */
    const Form *form;
    PyObject *options;
    /* A record's members in the frame's order, or the one description of every item or entry. */
    struct Node *children;
    Py_ssize_t count;
} Node;

/* Clear the node whether or not it compiles. */
bool node_compile(Node *node, PyObject *description);
void node_clear(Node *node);

#endif
