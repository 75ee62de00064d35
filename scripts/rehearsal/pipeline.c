/* An out-of-order core that runs a loop of uops until its pace is steady.
 *
 * The oldest ready uop has first call on a port, so no uop is delayed by a younger one. Each can therefore
 * be given its times of dispatch, issue and retirement in program order, with no loop over cycles.
 * pipeline.py mirrors these structures. */
#include <stdint.h>
#include <string.h>

enum { PORTS = 24, TALLIES = 16, REGISTERS = 256, BRANCHES = 1024, READS = 14, WRITES = 10 };
enum { HORIZON = 1 << 18, MOST_ENTRIES = 1 << 11, TABLE = 1 << 12, PAGES = 1 << 14, MOST_TRIPS = 1 << 12 };
/* The pace is taken over a multiple of 12 trips, so that patterns of 2, 3, 4 and 6 trips come out even. */
enum { PERIOD = 12, MEASURED_UOPS = 3000, ALIKE_TRIPS = 4, ALIKE_UOPS = 1500 };
enum { TAKEN = 1, SLOT = 2, LOAD = 4, STORE = 8, FENCE = 16, MICROCODE = 32, VECTOR = 64, BRANCH = 128 };
enum { PREDICTED = 256, SHARES_ENTRY = 512, DISPATCH_TO_RESULT = 2 };
enum { TURNS = 251 }; /* a prime, so that sets of ports seldom share a count */
enum { BUFFER, LOADS, STORES, INTEGERS, VECTORS, MASKS, QUEUES };
enum { NONE, SUM, SUBTRACT, AND, OR, XOR, MULTIPLY, LEFT, RIGHT };

typedef struct {
    int64_t constant;
    uint32_t ports;
    uint16_t tallies, flags, latency, stall;
    uint8_t unit, hold, domain, queue, leads, follows;
    uint8_t early;                                     /* cycles that reads[0] may come late */
    uint8_t operation, result, left, right, shift, bytes, addend; /* see `Value` */
    uint8_t reads[READS], writes[WRITES];              /* each ends with a 0 */
} Uop;

typedef struct {
    int32_t width, taken_branches, retire_width, scheduler, sizes[QUEUES];
    int32_t deals_by_cycle, deals_in_turn, closed_ports, bypass, forwarding[2], miss, misprediction;
} Core;

typedef struct { uint64_t address, size; const uint8_t *content; } Region;
typedef struct { double start, cycles, misses, mispredictions, ports[PORTS], tallies[TALLIES]; } Pace;
typedef struct { uint64_t address, value; int64_t ready; uint32_t run, bytes; } Stored;
typedef struct { uint64_t page; uint32_t run; } Touched;

static uint64_t taken[PORTS][HORIZON / 64];
static uint32_t issued[HORIZON], run;
static Stored stored[TABLE];
static Touched touched[PAGES];
static int64_t freed[QUEUES][MOST_ENTRIES], marks[MOST_TRIPS];

static struct State {
    int64_t now, last, retired, ready[REGISTERS], entries[QUEUES];
    uint64_t values[REGISTERS];
    uint8_t domains[REGISTERS], outcomes[BRANCHES];
    int slots, taken, retiring, scheduled, waiting[PORTS], seen[PORTS], turns[TURNS], dealt[TURNS], turn, branch;
    Pace total;
} s;

static int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }
static int is_taken(int port, int64_t t) { return taken[port][t % HORIZON / 64] >> t % 64 & 1; }
static void take(int port, int64_t t) { taken[port][t % HORIZON / 64] |= 1ull << t % 64; }

static int64_t first_free(int port, int64_t t) {
    for (;; t += 64 - t % 64) {
        uint64_t open = ~taken[port][t % HORIZON / 64] >> t % 64;
        if (open) return t + __builtin_ctzll(open);
    }
}

/* Move dispatch on to a later cycle. What issued meanwhile leaves the scheduler. */
static void advance(int64_t to) {
    if (to <= s.now) return;
    for (; s.now < to; s.now++) {
        uint32_t *ports = &issued[s.now % HORIZON];
        for (; *ports; *ports &= *ports - 1) s.waiting[__builtin_ctz(*ports)]--, s.scheduled--;
        if (s.now % 64 == 63)
            for (int port = 0; port < PORTS; port++) taken[port][s.now % HORIZON / 64] = 0;
    }
    s.slots = s.taken = 0;
    memcpy(s.seen, s.waiting, sizeof s.seen);
}

/* A port is chosen at dispatch, from the uops that wait for each, and long before it is known which is idle.
 * Intel's cores go by the counts at the start of the cycle, and send odd slots to the second best port unless
 * it is far behind. They take turns between their load ports. */
static int deal(const Core *core, uint32_t ports, int is_load) {
    if (!(ports & (ports - 1))) return __builtin_ctz(ports);
    if (core->deals_in_turn && ++s.dealt[ports % TURNS] % (core->deals_in_turn + 1)) {
        int *turn = &s.turns[ports % TURNS];
        uint32_t next = ports & ~1u << *turn;
        return *turn = __builtin_ctz(next ? next : ports);
    }
    if (core->deals_by_cycle && is_load) {
        uint32_t next = ports & ~1u << s.turn;
        return s.turn = __builtin_ctz(next ? next : ports);
    }
    const int *counts = core->deals_by_cycle ? s.seen : s.waiting;
    int best = -1, second = -1;
    for (; ports; ports &= ports - 1) {
        int port = __builtin_ctz(ports);
        if (best < 0 || counts[port] <= counts[best]) second = best, best = port;
        else if (second < 0 || counts[port] <= counts[second]) second = port;
    }
    return core->deals_by_cycle && s.slots % 2 == 0 && counts[second] - counts[best] < 3 ? second : best;
}

static int64_t issue(const Uop *uop, int port, int64_t t) {
    for (int clear = 0; !clear;) {
        t = first_free(port, uop->hold ? first_free(uop->unit, t) : t);
        clear = 1;
        for (int held = uop->hold - 1; held >= 0 && clear; held--)
            if (is_taken(uop->unit, t + held)) t += held + 1, clear = 0;
    }
    take(port, t);
    for (int held = 0; held < uop->hold; held++) take(uop->unit, t + held);
    issued[t % HORIZON] |= 1u << port;
    s.waiting[port]++, s.scheduled++, s.total.ports[port]++;
    s.last = later(s.last, t + uop->hold);
    return t;
}

static uint64_t low_bytes(uint64_t value, int bytes) { return bytes < 8 ? value & ~(~0ull << 8 * bytes) : value; }

static uint64_t compute(const Uop *uop) {
    uint64_t left = s.values[uop->left], right = (s.values[uop->right] << uop->shift) + uop->constant;
    switch (uop->operation) {
    case SUBTRACT: return left - right;
    case AND: return left & right;
    case OR: return left | right;
    case XOR: return left ^ right;
    case MULTIPLY: return left * right + s.values[uop->addend];
    case LEFT: return left << right % 64;
    case RIGHT: return low_bytes(left, uop->bytes) >> right % 64;
    default: return left + right;
    }
}

static Stored *stored_at(uint64_t address) { return &stored[address * 0x9E3779B97F4A7C15 >> 52]; }

/* The caches hold all that the first trip touches, and a prefetcher the rest of each page. */
static int is_new_page(uint64_t address) {
    Touched *entry = &touched[(address >> 12) * 0x9E3779B97F4A7C15 >> 50], known = *entry;
    *entry = (Touched){address >> 12, run};
    return known.run != run || known.page != entry->page;
}

static int64_t load(const Core *core, const Uop *uop, int64_t done, const Region *region, int is_warm) {
    uint64_t address = compute(uop), value = 0;
    const Stored *store = stored_at(address);
    if (is_new_page(address) && is_warm) done += core->miss, s.total.misses++;
    if (store->run == run && store->address == address) {
        value = store->value;
        done = later(done, store->ready + core->forwarding[!uop->result || uop->bytes > store->bytes]);
    } else {
        for (; region->size; region++)
            if (address - region->address < region->size && address - region->address + 8 <= region->size)
                memcpy(&value, region->content + (address - region->address), 8);
    }
    if (uop->result) s.values[uop->result] = low_bytes(value, uop->bytes);
    return done;
}

/* Each branch is expected to go the way that it went in the trip before. */
static void predict(const Core *core, int outcome, int64_t resolved) {
    uint8_t *last = &s.outcomes[s.branch++ % BRANCHES];
    if (*last != outcome) advance(resolved - DISPATCH_TO_RESULT + core->misprediction), s.total.mispredictions++;
    *last = outcome;
}

static int64_t *entry_of(const Core *core, int queue) { return &freed[queue][s.entries[queue] % core->sizes[queue]]; }

/* `is_fused`: it shares the slot of the instruction before. `ports` are those of a pair that runs as one. */
static void step(const Core *core, const Uop *uop, int is_fused, uint32_t ports, const Region *regions, int is_warm) {
    int has_slot = uop->flags & SLOT && !is_fused, has_entry = has_slot && !(uop->flags & SHARES_ENTRY);
    if (uop->flags & FENCE) advance(s.retired);
    if (uop->flags & MICROCODE && s.slots) advance(s.now + 1);
    if (has_slot && s.slots >= core->width) advance(s.now + 1);
    if (uop->flags & TAKEN && s.taken >= core->taken_branches) advance(s.now + 1);
    if (has_entry) advance(*entry_of(core, BUFFER));
    if (uop->queue) advance(*entry_of(core, uop->queue));
    if (uop->flags & LOAD) advance(*entry_of(core, LOADS));
    while (ports && s.scheduled >= core->scheduler) advance(s.now + 1);
    s.slots += has_slot, s.taken += uop->flags & TAKEN;

    int64_t start = ports ? s.now + 1 : s.now;
    for (const uint8_t *read = uop->reads; *read; read++) {
        int crosses = uop->domain && s.domains[*read] && uop->domain != s.domains[*read];
        start = later(start, s.ready[*read] + crosses * core->bypass - (read == uop->reads) * uop->early);
    }
    if (uop->flags & VECTOR && ports & ~core->closed_ports) ports &= ~core->closed_ports;
    if (ports) start = issue(uop, deal(core, ports, uop->flags & LOAD), start);
    int64_t done = start + (is_fused && uop->flags & BRANCH ? 0 : uop->latency);
    if (uop->flags & LOAD) {
        done = load(core, uop, done, regions, is_warm);
    } else if (uop->flags & STORE) {
        uint64_t address = compute(uop);
        is_new_page(address);
        *stored_at(address) = (Stored){address, s.values[uop->result], start, run, uop->bytes};
    } else if (uop->flags & PREDICTED) {
        predict(core, compute(uop) != 0, done);
    } else if (uop->result) {
        s.values[uop->result] = low_bytes(compute(uop), uop->bytes);
    }
    /* A move that is eliminated hands on its source's domain. */
    uint8_t domain = ports || !uop->reads[0] ? uop->domain : s.domains[uop->reads[0]];
    for (const uint8_t *write = uop->writes; *write; write++) s.ready[*write] = done, s.domains[*write] = domain;

    if (has_slot && s.retiring >= core->retire_width) s.retired++, s.retiring = 0;
    if (done + 1 > s.retired) s.retired = done + 1, s.retiring = 0;
    s.retiring += has_slot;
    s.entries[BUFFER] += has_entry;
    freed[BUFFER][(s.entries[BUFFER] + core->sizes[BUFFER] - 1) % core->sizes[BUFFER]] = s.retired;
    if (uop->queue) *entry_of(core, uop->queue) = s.retired, s.entries[uop->queue]++;
    if (uop->flags & LOAD) *entry_of(core, LOADS) = s.retired, s.entries[LOADS]++;
    s.total.tallies[0] += has_slot;
    for (unsigned bits = uop->tallies; bits; bits &= bits - 1) s.total.tallies[__builtin_ctz(bits)]++;
    if (uop->stall) advance(s.now + uop->stall);
}

static void trip(const Core *core, const Uop *uops, int count, const Region *regions, int is_warm) {
    int is_fused = s.branch = 0;
    for (const Uop *uop = uops; uop < uops + count; uop++) {
        int fuses = !is_fused && uop + 1 < uops + count && uop->leads & uop[1].follows;
        uint32_t ports = uop->ports;
        if (fuses && uop[1].flags & BRANCH) ports = uop[1].ports;
        if (is_fused && uop->flags & BRANCH) ports = 0;
        step(core, uop, is_fused, ports, regions, is_warm);
        is_fused = fuses;
    }
}

static int is_steady(int trips, int measured, int count) {
    if (measured % PERIOD == 0 && measured * count >= MEASURED_UOPS) return 1;
    if (measured < ALIKE_TRIPS || measured * count < ALIKE_UOPS) return 0;
    for (int at = trips - measured + 2; at <= trips; at++)
        if (marks[at] - marks[at - 1] != marks[at - 1] - marks[at - 2]) return 0;
    return 1;
}

/* What one trip counts once the queues have filled. `regions` ends with an empty one. */
void simulate(const Core *core, const Uop *uops, int count, const uint64_t *values, const Region *regions, Pace *pace) {
    memset(&s, 0, sizeof s);
    for (int queue = 0; queue < QUEUES; queue++) memset(freed[queue], 0, core->sizes[queue] * sizeof **freed);
    memcpy(s.values, values, sizeof s.values);
    run++;
    int warming = 2 + 3 * core->sizes[BUFFER] / count, trips = 0;
    Pace before = s.total;
    while (trips <= warming || !(is_steady(trips, trips - warming, count) || trips == MOST_TRIPS - 1)) {
        trip(core, uops, count, regions, trips);
        marks[++trips] = s.retired;
        if (trips == warming) before = s.total;
    }
    double measured = trips - warming;
    pace->cycles = (marks[trips] - marks[warming]) / measured;
    pace->start = marks[warming] - warming * pace->cycles;
    pace->misses = (s.total.misses - before.misses) / measured;
    pace->mispredictions = (s.total.mispredictions - before.mispredictions) / measured;
    for (int at = 0; at < PORTS; at++) pace->ports[at] = (s.total.ports[at] - before.ports[at]) / measured;
    for (int at = 0; at < TALLIES; at++) pace->tallies[at] = (s.total.tallies[at] - before.tallies[at]) / measured;
    advance(later(s.last, s.now) + 64);
}
