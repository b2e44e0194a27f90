/* The options that `queue declare` and `exchange declare` share. Main thread. */
#include "declare_flags.h"

#include "body.h"
#include "report.h"

#include <string.h>

json_t *declare_arguments;

bool flag_argument(const struct flag *flag, const char *text) {
    static struct pairs given;
    if (!pairs_add(&given, flag, text))
        return false;
    const struct pair *argument = &given.items[given.count - 1];
    json_error_t problem;
    json_t *value = json_loads(argument->value, JSON_DECODE_ANY, &problem);
    /* It is JSON, so it must not turn into text. */
    if (!value && json_error_code(&problem) == json_error_numeric_overflow &&
        body_is_json(argument->value, strlen(argument->value)))
        return complain("--%s %s: %s", flag->name, argument->name, problem.text);
    if (!declare_arguments)
        declare_arguments = json_object();
    return json_object_set_new(declare_arguments, argument->name,
                               value ? value : json_string(argument->value)) == 0 ||
           complain("--%s takes UTF-8 text", flag->name);
}

void declare_add_hint(warren_error *error, bool is_transient) {
    if (strstr(error->message, "inequivalent arg 'durable'"))
        report_add_hint(error, "%s --transient", is_transient ? "leave out" : "add");
}
