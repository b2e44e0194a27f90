/* Reads and prints what one worker reports of its service. Main thread. */
#include "contract.h"

#include "display/writer.h"

#include <limits.h>
#include <string.h>

enum { INDENT = 4 };

const char *contract_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

const json_t *contract_find(const warren_survey *survey, const char *service) {
    for (const warren_report *report = survey->reports; report; report = report->next) {
        const json_t *workers = json_object_get(report->json, "workers");
        for (size_t i = 0; i < json_array_size(workers); i++)
            if (strcmp(contract_text(json_array_get(workers, i), "service"), service) == 0)
                return json_array_get(workers, i);
    }
    return NULL;
}

const json_t *contract_schema(const json_t *worker, const json_t *operation, const char *part) {
    return json_object_get(json_object_get(worker, "schemas"), contract_text(operation, part));
}

bool contract_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

/* ---- As JSON ---- */

static json_t *params_to_json(const json_t *params) {
    json_t *list = json_is_array(params) ? json_array() : json_null();
    for (size_t i = 0; i < json_array_size(params); i++) {
        const json_t *param = json_array_get(params, i);
        json_array_append_new(list,
                              json_pack("{s:s, s:s, s:b}", "name", contract_text(param, "name"),
                                        "type", contract_text(param, "type"), "optional",
                                        contract_flag(param, "optional")));
    }
    return list;
}

json_t *contract_to_json(const json_t *worker) {
    static const char *const optional[] = {"input", "output", "streams", "catch_all",
                                           "ignores_unknown"};
    const json_t *operations = json_object_get(worker, "operations");
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(operations); i++) {
        const json_t *given = json_array_get(operations, i);
        json_t *operation = json_pack("{s:s, s:s, s:o}", "name", contract_text(given, "name"),
                                      "description", contract_text(given, "description"), "params",
                                      params_to_json(json_object_get(given, "params")));
        for (size_t j = 0; j < sizeof optional / sizeof *optional; j++)
            if (json_object_get(given, optional[j]))
                json_object_set(operation, optional[j], json_object_get(given, optional[j]));
        json_array_append_new(list, operation);
    }
    return json_pack("{s:s, s:O*, s:o, s:O*}", "service", contract_text(worker, "service"),
                     "description", json_object_get(worker, "description"), "operations", list,
                     "schemas", json_object_get(worker, "schemas"));
}

/* ---- As text ---- */

/* Indents every line, so that none can be mistaken for an operation. */
static void print_indented(struct writer *writer, const char *text) {
    char *copy = strdup(text);
    char *rest = NULL;
    for (const char *line = copy ? strtok_r(copy, "\r\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\r\n", &rest)) {
        writer_skip(writer, INDENT);
        writer_write(writer, PLAIN, line);
        writer_end_line(writer);
    }
    free(copy);
}

/* A name such as a.b has quotes, since it is no path into an object. */
static void print_params(struct writer *writer, const json_t *operation) {
    const json_t *params = json_object_get(operation, "params");
    const size_t count = json_array_size(params);
    for (size_t i = 0; i < count; i++) {
        const json_t *param = json_array_get(params, i);
        const char *name = contract_text(param, "name");
        const char *quote = strpbrk(name, ".[") ? "\"" : "";
        writer_printf(writer, PLAIN, "%s%s%s%s%s: %s", i ? ", " : "", quote, name, quote,
                      contract_flag(param, "optional") ? "?" : "", contract_text(param, "type"));
    }
    if (!json_is_array(params) || contract_flag(operation, "ignores_unknown"))
        writer_write(writer, PLAIN, count ? ", ..." : "...");
}

static void print_operation(struct writer *writer, const char *service, const json_t *operation) {
    const char *input = contract_text(operation, "input");
    const char *output = contract_text(operation, "output");
    writer_printf(writer, PLAIN, "%s.%s(%s", service, contract_text(operation, "name"), input);
    if (!*input)
        print_params(writer, operation);
    writer_write(writer, PLAIN, ")");
    if (*output)
        writer_printf(writer, PLAIN, " returns %s%s",
                      contract_flag(operation, "streams") ? "stream " : "", output);
    writer_end_line(writer);
    print_indented(writer, contract_text(operation, "description"));
}

static void print_schema(struct writer *writer, const char *name, const json_t *schema) {
    const char *declaration = contract_text(schema, "x-protobuf");
    char *text = *declaration ? NULL : json_dumps(schema, JSON_INDENT(2) | JSON_ENCODE_ANY);
    writer_end_line(writer);
    if (text) {
        writer_skip(writer, INDENT);
        writer_printf(writer, PLAIN, "schema %s:", name);
        writer_end_line(writer);
    }
    print_indented(writer, text ? text : declaration);
    free(text);
}

void contract_print(const json_t *worker) {
    struct writer writer = {stdout, INT_MAX};
    const json_t *operations = json_object_get(worker, "operations");
    json_t *schemas = json_object_get(worker, "schemas");
    if (*contract_text(worker, "description")) {
        writer_write(&writer, PLAIN, contract_text(worker, "service"));
        writer_end_line(&writer);
        print_indented(&writer, contract_text(worker, "description"));
    }
    for (size_t i = 0; i < json_array_size(operations); i++)
        print_operation(&writer, contract_text(worker, "service"), json_array_get(operations, i));
    if (json_object_size(schemas)) {
        writer_end_line(&writer);
        writer_write(&writer, PLAIN, "Types:");
    }
    const char *name = NULL;
    json_t *schema = NULL;
    json_object_foreach(schemas, name, schema)
        print_schema(&writer, name, schema);
}
