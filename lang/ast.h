/* The syntax tree. It is read-only once loaded, so any number of threads may walk it.
 *
 * Chains (a + b - c, a < b < c, a or b or c, - - a, a if p else b if q else c, elif) are flat arrays, so that their
 * length costs no stack. What is left is at most AST_MAX_HEIGHT nodes deep, and safe to walk by recursion.
 * Parentheses leave no node. The parser has checked whatever needs no types: targets are assignable; `break` and
 * `continue` are in a loop; parameters and keyword arguments are distinct and in a legal order. */
#ifndef TILE_LANG_AST_H
#define TILE_LANG_AST_H

#include "lang/source.h"

enum {
    AST_MAX_NESTING = 200, /* of brackets, of blocks, and of imports */
    AST_MAX_HEIGHT = 2000, /* of an expression, where one bracket may hold several levels of operators */
};

#define AST_NO_ELEMENT_ASSIGNMENT                                                                                      \
    "cannot assign to an element: write to an array with store or scatter, and make a changed copy of a tile with "    \
    "where or insert"

/* X(id, spelling) */
#define AST_OPERATORS(X)                                                                                               \
    X(ADD, "+")                                                                                                        \
    X(SUB, "-")                                                                                                        \
    X(MUL, "*")                                                                                                        \
    X(MATMUL, "@")                                                                                                     \
    X(DIV, "/")                                                                                                        \
    X(FLOORDIV, "//")                                                                                                  \
    X(MOD, "%")                                                                                                        \
    X(POW, "**")                                                                                                       \
    X(SHL, "<<")                                                                                                       \
    X(SHR, ">>")                                                                                                       \
    X(BITAND, "&")                                                                                                     \
    X(BITOR, "|")                                                                                                      \
    X(BITXOR, "^")                                                                                                     \
    X(LT, "<")                                                                                                         \
    X(LE, "<=")                                                                                                        \
    X(GT, ">")                                                                                                         \
    X(GE, ">=")                                                                                                        \
    X(EQ, "==")                                                                                                        \
    X(NE, "!=")                                                                                                        \
    X(IS, "is")                                                                                                        \
    X(IS_NOT, "is not")                                                                                                \
    X(IN, "in")                                                                                                        \
    X(NOT_IN, "not in")                                                                                                \
    X(AND, "and")                                                                                                      \
    X(OR, "or")                                                                                                        \
    X(NOT, "not")                                                                                                      \
    X(NEG, "-")                                                                                                        \
    X(POS, "+")                                                                                                        \
    X(INVERT, "~")

#define AST_OPERATOR_AS_ENUM(id, spelling) AST_##id,
enum ast_operator { AST_OPERATORS(AST_OPERATOR_AS_ENUM) };

const char *ast_operator_spelling(enum ast_operator op);

struct expr_list {
    struct expr **items;
    int count;
};

struct stmt_list {
    struct stmt **items;
    int count;
};

/* An operator in a chain, with the operand to its right. */
struct ast_link {
    enum ast_operator op;
    struct span span;     /* of the operator */
    struct expr *operand; /* NULL in EXPR_UNARY */
};

struct ast_argument {
    const char *keyword; /* NULL when positional, and then `value` may be EXPR_STARRED; "**" for `**value` */
    struct span span;    /* from the keyword to the end of the value */
    struct expr *value;
};

struct ast_arguments {
    struct ast_argument *items;
    int count;
};

/* `value if condition else ...` */
struct ast_choice {
    struct expr *condition, *value;
};

/* `for target in iterable if condition ...`, in a generator. */
struct ast_clause {
    struct expr *target, *iterable;
    struct expr_list conditions;
};

/* A piece of an f-string: plain text, or a field. `{x=}` has become the text "x=" and the field. */
struct ast_piece {
    const char *text;   /* NULL in a field */
    struct expr *value; /* NULL in text */
    const char *format; /* what followed the field's colon; NULL without one */
};

enum expr_kind {
    EXPR_NAME,        /* name */
    EXPR_INT,         /* integer */
    EXPR_FLOAT,       /* number */
    EXPR_IMAGINARY,   /* number */
    EXPR_BOOL,        /* truth */
    EXPR_STRING,      /* string */
    EXPR_FSTRING,     /* fstring */
    EXPR_NONE,        /* nothing */
    EXPR_ELLIPSIS,    /* nothing */
    EXPR_TUPLE,       /* tuple; items may be EXPR_STARRED */
    EXPR_STARRED,     /* starred; only in a tuple or as an argument, and at most one in a target's tuple */
    EXPR_UNARY,       /* chain: apply the links to `first` in order, so the innermost operator comes first */
    EXPR_BINARY,      /* chain: fold from the left, whatever the operators; a * b + c is one chain. No ** */
    EXPR_POWER,       /* chain of **: fold from the right */
    EXPR_COMPARE,     /* chain: each link compares its operand with the one before */
    EXPR_LOGICAL,     /* chain: every link is AST_AND, or every link is AST_OR */
    EXPR_CONDITIONAL, /* conditional: the first choice whose condition holds */
    EXPR_CALL,        /* call */
    EXPR_ATTRIBUTE,   /* attribute */
    EXPR_SUBSCRIPT,   /* subscript; x[a, b] has a tuple for its index */
    EXPR_SLICE,       /* slice; only as an index, or as an item of one */
    EXPR_LAMBDA,      /* lambda, whose body is one STMT_RETURN */
    EXPR_GENERATOR,   /* generator */
};

struct expr {
    enum expr_kind kind;
    int height;
    bool is_target;
    struct span span;
    union {
        const char *name;
        struct {
            const uint32_t *limbs; /* the magnitude, lowest first, with no zero limb on top: 0 has none */
            int count;
        } integer;
        double number;
        bool truth;
        const char *string; /* UTF-8, with escapes decoded and neighbours joined; never holds a NUL */
        struct {
            struct ast_piece *pieces;
            int count;
        } fstring;
        struct expr_list tuple;
        struct expr *starred;
        struct {
            struct expr *first;
            struct ast_link *links;
            int count;
        } chain;
        struct {
            struct ast_choice *choices;
            int count;
            struct expr *otherwise;
        } conditional;
        struct {
            struct expr *callee;
            struct ast_arguments arguments;
        } call;
        struct {
            struct expr *object;
            const char *name;
            struct span name_span;
        } attribute;
        struct {
            struct expr *object, *index;
        } subscript;
        struct {
            struct expr *start, *stop, *step; /* each may be NULL */
        } slice;
        struct ast_function *lambda;
        struct {
            struct expr *element;
            struct ast_clause *clauses; /* outermost first */
            int count;
        } generator;
    };
};

/* The last word of `name`, `module.name` or a call of either; "" for anything else. */
const char *expr_last_name(const struct expr *expr);

enum ast_passing { PASS_POSITIONAL_ONLY, PASS_EITHER, PASS_VARIADIC, PASS_KEYWORD_ONLY, PASS_KEYWORDS };

struct ast_parameter {
    const char *name;
    struct span span;
    enum ast_passing passing;
    struct expr *annotation, *fallback; /* each may be NULL */
};

/* A kernel, host def, def, extern def, method or lambda. */
struct ast_function {
    const char *name; /* "<lambda>" for a lambda */
    struct span span; /* of the name */
    struct ast_parameter *parameters;
    int parameter_count;
    struct expr *returns; /* the annotation after ->, or NULL */
    struct expr_list decorators;
    const char *doc;       /* the docstring, which is not part of `body`; or NULL */
    struct stmt_list body; /* empty for an extern def */
};

/* `manager as target`, in a `with`. */
struct ast_context {
    struct expr *manager, *target; /* the target may be NULL */
};

/* `if condition: body`, or an elif. */
struct ast_arm {
    struct expr *condition;
    struct stmt_list body;
};

/* A target is an EXPR_NAME, an EXPR_SUBSCRIPT, or an EXPR_TUPLE of targets of which one may be starred.
 * An annotation on a local is dropped, and `x: int` alone is STMT_PASS. A `raise` is the STMT_EXPR of its call. */
enum stmt_kind {
    STMT_EXPR,      /* value */
    STMT_ASSIGN,    /* assign: a = b = value has two targets */
    STMT_AUGMENTED, /* augmented; the target is an EXPR_NAME */
    STMT_IF,        /* branch */
    STMT_FOR,       /* loop */
    STMT_WHILE,     /* loop, without a target */
    STMT_WITH,      /* with */
    STMT_BREAK,
    STMT_CONTINUE,
    STMT_PASS,
    STMT_RETURN, /* value, which may be NULL */
    STMT_YIELD,  /* likewise */
    STMT_ASSERT, /* assertion */
    STMT_DEF,    /* function */
};

struct stmt {
    enum stmt_kind kind;
    struct span span; /* of a compound statement, its heading only */
    union {
        struct expr *value;
        struct {
            struct expr_list targets;
            struct expr *value;
        } assign;
        struct {
            struct expr *target;
            struct ast_link link;
        } augmented;
        struct {
            struct ast_arm *arms;
            int count;
            struct stmt_list otherwise;
        } branch;
        struct {
            struct expr *target;
            struct expr *subject; /* the iterable, or the condition */
            struct stmt_list body;
        } loop;
        struct {
            struct ast_context *contexts; /* outermost first */
            int count;
            struct stmt_list body;
        } with;
        struct {
            struct expr *condition, *message; /* the message may be NULL */
        } assertion;
        struct ast_function *function;
    };
};

/* An enum's member or a struct's field. Names are distinct, methods included. */
struct ast_member {
    const char *name;
    struct span span;
    struct expr *annotation; /* a field's type, or NULL */
    struct expr *value;      /* a member's value or a field's default, or NULL */
};

enum decl_kind {
    DECL_KERNEL,   /* function */
    DECL_HOST,     /* function */
    DECL_DEF,      /* function */
    DECL_EXTERN,   /* function */
    DECL_CONSTANT, /* value, after any -D */
    DECL_ENUM,     /* record, without methods */
    DECL_STRUCT,   /* record */
    DECL_IMPORT,   /* import: the name stands for import.module */
    DECL_FROM,     /* import: the name stands for import.member of import.module */
};

/* One name bound at the top level of a file. */
struct decl {
    enum decl_kind kind;
    const char *name;
    struct span span;            /* of the name */
    const struct module *module; /* whose scope its expressions are read in */
    int index;                   /* distinct across the program, and below its decl_count */
    union {
        struct ast_function *function;
        struct expr *value;
        struct {
            struct ast_member *members;
            int member_count;
            struct ast_function **methods;
            int method_count;
        } record;
        struct {
            const char *path; /* "kernels.matmul" */
            struct span path_span;
            const char *member; /* known to exist, unless the module is core, which has built-in names too */
            const struct module *module;
        } import;
    };
};

struct decl_list {
    struct decl **items;
    int count;
};

#endif
