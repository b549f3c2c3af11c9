/* The control loop. With SOFTWARE_TOO, each step is also computed and timed in plain C. */
#include "accel_driver.h"

#define MAILBOX (*(volatile int32_t *)0x10000000)
#define ACCELERATOR ((void *)0x20000000)
/* In place of a sample's flags: report the weights and the state. */
#define REPORT (-1)

void software_step(const int32_t *state, int32_t reward, uint32_t flags, int32_t *action);
void software_save(int32_t *words);

static accel_device device;
static accel_saved saved;

static uint32_t cycle(void)
{
    uint32_t now;
    __asm__ volatile("rdcycle %0" : "=r"(now) : : "memory");
    return now;
}

static void require(accel_result result)
{
    if (result != ACCEL_OK)
        __builtin_trap();
}

static void send(const int32_t *words, int count)
{
    while (count--)
        MAILBOX = *words++;
}

static void step(uint32_t flags)
{
    int32_t state[ACCEL_STATES], action[ACCEL_ACTIONS], value;
    for (int at = 0; at < ACCEL_STATES; at++)
        state[at] = MAILBOX;
    int32_t reward = MAILBOX;

    uint32_t started = cycle();
    require(accel_start(&device, state, reward, flags));
    require(accel_wait_action(&device, action));
    send(action, ACCEL_ACTIONS); /* the actuator need not wait for learning to end */
    require(accel_wait(&device));
    MAILBOX = cycle() - started;
    require(accel_value(&device, &value));
    MAILBOX = value;

#ifdef SOFTWARE_TOO
    started = cycle();
    software_step(state, reward, flags, action);
    send(action, ACCEL_ACTIONS);
    MAILBOX = cycle() - started;
#endif
}

static void report(void)
{
    require(accel_save(&device, &saved));
    send(saved.words, ACCEL_STORED_WORDS);
#ifdef SOFTWARE_TOO
    software_save(saved.words);
    send(saved.words, ACCEL_STORED_WORDS);
#endif
}

int main(void)
{
    require(accel_init(&device, ACCELERATOR));
    require(accel_load(&device, &accel_initial_image));
    for (;;) {
        int32_t flags = MAILBOX;
        if (flags == REPORT)
            report();
        else
            step(flags);
    }
}
