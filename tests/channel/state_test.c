/* Every cell of the channel state table, against rules that are written by action. */
#include "channel/channel_state.h"
#include "core/text.h"
#include "support/harness.h"

#include <string.h>

static const char *const states[] = {NULL,       "new",     "opening", "active",
                                     "accepted", "closing", "closed",  "recovering"};

static const struct {
    const char *words;
    const char *moves;
} rules[CHANNEL_ACTION_END] = {
    [CHANNEL_OPEN] = {"open", " new>opening closed>opening recovering>opening "},
    [CHANNEL_OPENED] = {"finish opening", " opening>active closing>closing "},
    [CHANNEL_SEND] = {"send", " active>active accepted>accepted closing>closing "},
    [CHANNEL_ACCEPT] = {"accept a delivery", " active>accepted accepted>accepted "},
    [CHANNEL_SETTLE] = {"settle a delivery", " accepted>accepted closing>closing "},
    [CHANNEL_SETTLE_LAST] = {"settle its last delivery", " accepted>active closing>closing "},
    [CHANNEL_CLOSE] = {"close", " new>closed opening>closing active>closing accepted>closing "
                                "closing>closing closed>closed recovering>closed "},
    [CHANNEL_END] = {"be closed by the broker",
                     " opening>closed active>closed accepted>closed closing>closed "},
    [CHANNEL_LOSE] =
        {"lose its connection",
         " new>recovering opening>recovering active>recovering "
         "accepted>recovering closing>closed closed>recovering recovering>recovering "},
};

START_TEST(each_action_moves_on_or_names_the_state_and_the_action) {
    for (enum channel_state from = CHANNEL_NEW; from < CHANNEL_STATE_END; from++) {
        enum channel_state state = from;
        warren_error error = {0};
        char text[NAME_SIZE];
        text_format(text, sizeof text, " %s>", states[from]);
        const bool is_allowed = strstr(rules[_i].moves, text);
        ck_assert_int_eq(channel_state_apply(&state, (enum channel_action)_i, &error), is_allowed);
        if (is_allowed) {
            text_format(text, sizeof text, " %s>%s ", states[from], states[state]);
            ck_assert_msg(strstr(rules[_i].moves, text), "%s made%s", rules[_i].words, text);
        } else {
            text_format(text, sizeof text, "is %s cannot %s", states[from], rules[_i].words);
            assert_error(&error, WARREN_WRONG_STATE, text);
            ck_assert_int_eq(state, from);
        }
    }
}

Suite *test_suite(void) {
    Suite *suite = suite_create("channel states");
    tcase_add_loop_test(test_case(suite, "table"),
                        each_action_moves_on_or_names_the_state_and_the_action, 0,
                        CHANNEL_ACTION_END);
    return suite;
}
