/* Firmware for two exported models, `first` and `second`. Its bus is its standard input and output.

   The arena is a cache that nothing keeps coherent: bytes cross only when the hook is called.
   Each request is a letter and two numbers, and the other end answers with what the letter asks. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "first.h"
#include "second.h"

static void send(char letter, uint64_t one, uint64_t other, const void *data)
{
    fwrite(&letter, 1, 1, stdout);
    fwrite(&one, 8, 1, stdout);
    fwrite(&other, 8, 1, stdout);
    if (data) fwrite(data, 1, other, stdout);
    fflush(stdout);
}

static void receive(void *data, size_t bytes)
{
    if (fread(data, 1, bytes, stdin) != bytes) exit(0);
}

static uint64_t number(void)
{
    uint64_t value;
    receive(&value, 8);
    return value;
}

static uint32_t read_register(void *context, uint32_t offset)
{
    (void)context;
    send('r', offset, 0, NULL);
    return (uint32_t)number();
}

static void write_register(void *context, uint32_t offset, uint32_t value)
{
    (void)context;
    send('w', offset, value, NULL);
}

static void cache(void *context, int action, void *memory, size_t bytes)
{
    const systolica_port *port = context;
    uint64_t address = port->bus_address + (uint64_t)((char *)memory - (char *)port->memory);
    send(action == SYSTOLICA_CLEAN ? 'c' : 'i', address, bytes, action == SYSTOLICA_CLEAN ? memory : NULL);
    if (action == SYSTOLICA_INVALIDATE) receive(memory, bytes);
}

static int wait_for_irq(void *context)
{
    (void)context;
    send('q', 0, 0, NULL);
    return !number();
}

static systolica_port ports[2];
static first_model first;
static second_model second;

static void init(int which)
{
    systolica_port *port = &ports[which];
    size_t byte, untouched = 0;
    int status;
    free(port->memory);
    memset(port, 0, sizeof *port);
    port->read = read_register;
    port->write = write_register;
    port->cache = cache;
    port->context = port;
    port->bus_address = number();
    port->bytes = number();
    port->constants_bus_address = number();
    port->max_polls = (uint32_t)number();
    port->wait = number() ? wait_for_irq : NULL;
    port->memory = memset(malloc(port->bytes), 0xa5, port->bytes);
    if (port->constants_bus_address % 64 == 0 && port->constants_bus_address)
        send('c', port->constants_bus_address, which ? SECOND_CONSTANTS_BYTES : FIRST_CONSTANTS_BYTES,
             which ? second_constants : first_constants);
    status = which ? second_init(&second, port) : first_init(&first, port);
    for (byte = 0; byte < port->bytes; byte++) untouched += ((uint8_t *)port->memory)[byte] == 0xa5;
    send('.', (uint64_t)status, untouched == port->bytes, NULL);
}

static void run(int which)
{
    void *inputs[8] = {0}, *outputs[8] = {0};
    size_t sizes[8], count, n;
    int status;
    for (count = number(), n = 0; n < count; n++) {
        size_t bytes = number();
        receive(inputs[n] = malloc(bytes), bytes);
    }
    for (count = number(), n = 0; n < count; n++) outputs[n] = malloc(sizes[n] = number());
    status = which ? second_run(&second, (const void *const *)inputs, outputs)
                   : first_run(&first, (const void *const *)inputs, outputs);
    for (n = 0; n < count && !status; n++) send('o', n, sizes[n], outputs[n]);
    for (n = 0; n < 8; n++) free(inputs[n]), free(outputs[n]);
    send('.', (uint64_t)status, status ? (which ? second.fault : first.fault) : which ? second.cycles : first.cycles, NULL);
}

int main(void)
{
    for (;;) {
        uint64_t request = number();
        (request < 2 ? init : run)((int)(request % 2));
    }
}
