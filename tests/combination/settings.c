/* Draws the settings of a seed, and picks the seeds of the short run. */
#include "combination/settings.h"

#include "core/text.h"

#include <string.h>

enum {
    SUBSCRIBERS = 1 << SUBSCRIBER | 1 << PULLED,
    WITH_HANDLER = 1 << SUBSCRIBER | 1 << SERVER,
    ALL = SUBSCRIBERS | WITH_HANDLER,
    CANDIDATE_SEEDS = 1000,
};

static const struct {
    const char *name;
    unsigned kinds; /* Those that can have it. */
    unsigned needs; /* Earlier traits, a bit for each. */
    bool is_fault;
} traits[TRAIT_COUNT] = {
    [ORDERED] = {"ordered", WITH_HANDLER},
    [POOL] = {"pool", WITH_HANDLER},
    [DEDUP] = {"dedup", ALL},
    [PACKED] = {"packed", ALL},
    [SIGNED] = {"signed", ALL},
    [QUORUM] = {"quorum", ALL},
    [TASKS] = {"tasks", 1 << SERVER},
    [DEFER] = {"defer", ALL},
    [BLOCK] = {"block", ALL},
    [RETRY] = {"retry", ALL},
    [REJECT] = {"reject", ALL},
    [REQUEUE] = {"requeue", SUBSCRIBERS},
    [CRASH] = {"crash", ALL, .is_fault = true},
    [CUT] = {"cut", ALL, .is_fault = true},
    [LATE_CUT] = {"late-cut", ALL, .is_fault = true},
    [PAUSE] = {"pause", ALL, .is_fault = true},
    [CLOSE] = {"close", ALL, .is_fault = true},
    [JOIN] = {"join", ALL, .is_fault = true},
    [ACCEPT_LATE] = {"accept-late", WITH_HANDLER, .needs = 1 << ORDERED},
    [MAX_BYTES] = {"max-bytes", ALL},
    [LOW_LIMIT] = {"low-limit", ALL, .needs = 1 << QUORUM},
};

const char *settings_kind_name(enum listener_kind kind) {
    static const char *const names[KIND_COUNT] = {"subscriber", "server", "pulled"};
    return names[kind];
}

const char *settings_trait_name(enum trait trait) {
    return traits[trait].name;
}

static bool can_have(enum listener_kind kind, enum trait trait) {
    return traits[trait].kinds & 1U << kind;
}

static bool needs(enum trait trait, enum trait earlier) {
    return traits[trait].needs & 1U << earlier;
}

bool settings_allow(enum listener_kind kind, enum trait trait, bool has_trait, enum trait earlier,
                    bool has_earlier) {
    if (has_trait && !has_earlier && needs(trait, earlier))
        return false;
    return (!has_trait || can_have(kind, trait)) && (!has_earlier || can_have(kind, earlier));
}

/* Mixes well, since test_random gives related numbers for neighbouring seeds. */
uint64_t settings_generator(unsigned seed, const char *purpose) {
    uint64_t state = seed;
    for (const char *letter = purpose; *letter; letter++) {
        state = (state + (unsigned char)*letter) * 0x9e3779b97f4a7c15U;
        state ^= state >> 32;
    }
    return state;
}

struct settings_drawn settings_draw(unsigned seed) {
    uint64_t generator = settings_generator(seed, "settings");
    struct settings_drawn settings = {.seed = seed, .kind = test_random(&generator, KIND_COUNT)};
    /* The invariants are strictest where there are few faults, so many seeds get few. */
    const uint32_t fault_percent = 10 + 20 * test_random(&generator, 4);
    for (enum trait trait = 0; trait < TRAIT_COUNT; trait++) {
        const uint32_t percent = traits[trait].is_fault ? fault_percent : 50;
        settings.has[trait] =
            test_random(&generator, 100) < percent && can_have(settings.kind, trait);
        for (enum trait earlier = 0; earlier < trait; earlier++)
            settings.has[trait] &= settings.has[earlier] || !needs(trait, earlier);
    }
    return settings;
}

void settings_describe(const struct settings_drawn *settings, char text[DESCRIPTION_SIZE]) {
    text_format(text, DESCRIPTION_SIZE, "%s", settings_kind_name(settings->kind));
    for (enum trait trait = 0; trait < TRAIT_COUNT; trait++) {
        const size_t used = strlen(text);
        if (settings->has[trait])
            text_format(text + used, DESCRIPTION_SIZE - used, " %s", traits[trait].name);
    }
}

struct coverage {
    bool pairs[KIND_COUNT][TRAIT_COUNT][2][TRAIT_COUNT][2];
};

/* Counts the seed's pairs that are not covered yet, and with `adds` covers them. */
static unsigned new_pairs(struct coverage *coverage, unsigned seed, bool adds) {
    const struct settings_drawn drawn = settings_draw(seed);
    unsigned count = 0;
    for (enum trait a = 0; a < TRAIT_COUNT; a++) {
        for (enum trait b = 0; b < a; b++) {
            bool *is_covered = &coverage->pairs[drawn.kind][a][drawn.has[a]][b][drawn.has[b]];
            count += !*is_covered;
            *is_covered |= adds;
        }
    }
    return count;
}

size_t settings_cover_pairs(unsigned seeds[MOST_SEEDS]) {
    struct coverage coverage = {0};
    for (size_t count = 0;; count++) {
        unsigned most = 0;
        for (unsigned seed = 1; seed <= CANDIDATE_SEEDS; seed++) {
            const unsigned gain = new_pairs(&coverage, seed, false);
            if (gain > most) {
                most = gain;
                seeds[count] = seed;
            }
        }
        if (!most)
            return count;
        new_pairs(&coverage, seeds[count], true);
    }
}
