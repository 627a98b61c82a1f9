/* Each object's name starts with what must be found of it: `free_` may go anywhere, `dma_` only
   where DMA reaches, and the others stay. */
#include <stdarg.h>

typedef __UINT32_TYPE__ word;
#define APART __attribute__((noinline, used))
#define IN(name) __attribute__((section(name), used))
#define AT(address) (*(volatile word *)(address))
#define DMA AT(0x40026010)

void *memcpy(void *, const void *, __SIZE_TYPE__), *memset(void *, int, __SIZE_TYPE__);
extern word _sidata[], _sdata[], _edata[], _sbss[], _ebss[], _estack[];
volatile word input, output;

APART void start(const void *buffer) { DMA = (word)buffer; }
APART word add_up(const word *from, word count)
{
    word total = 0;
    while (count--) total += *from++;
    return total;
}

word free_counter, free_indexed[8], free_passed[8], free_copied_to[8], free_copied_from[8];
const word free_table[4] = {1, 2, 3, 4}, free_first_row[2] = {5, 6}, free_second_row[2] = {7, 8};
const word *const free_rows[2] = {free_first_row, free_second_row};
word free_state[8], free_returned[4];
struct filter { word length, *state; } free_filter;

APART void open_filter(struct filter *filter, word *state) { filter->length = 8, filter->state = state; }
APART void run_filter(struct filter *filter) { filter->state[input % filter->length] = input; }
APART word *current(void) { return free_returned; }

APART void harmless(void)
{
    free_counter++;
    free_indexed[input & 7] = free_table[input & 3];
    free_counter += add_up(free_passed, 8) + free_rows[input & 1][input & 1];
    memcpy(free_copied_to, free_copied_from, input);
    open_filter(&free_filter, free_state);
    run_filter(&free_filter);
    current()[input & 3]++;
}

word dma_direct[4], dma_passed[4], dma_returned[4], dma_chosen[4], dma_other_choice[4];
word dma_shifted[4], dma_in_bytes[4], dma_offset[8], dma_indirect[4], dma_to_rom[4];
APART word *buffer(void) { return dma_returned; }
void (*volatile hook)(const void *) = start;

APART void through_registers(void)
{
    DMA = (word)dma_direct;
    start(dma_passed);
    start(buffer());
    start(input ? dma_chosen : dma_other_choice);
    DMA = (word)dma_shifted >> 2 | 1u << 31;
    for (int shift = 0; shift < 32; shift += 8) DMA = (word)dma_in_bytes >> shift & 0xff;
    DMA = (word)&dma_offset[input];
    hook(dma_indirect);
    ((void (*)(void *))AT(0x1fff0010))(dma_to_rom);
}

word dma_listed[4], dma_copied[4], dma_described[4], dma_unread[4], dma_in_handle[4];
word dma_in_frame[4], dma_bytewise[4], dma_before_node[4], dma_to_port[4], dma_as_float[4];
word *const list[2] = {0, dma_listed};
struct descriptor { word count, *buffer; } dma_descriptor;
word *volatile free_mailbox;
struct handle { word state; volatile word *registers; } handle_of_dma = {0, &DMA};
struct job { word *buffer, spare[3], node; };

APART void start_with(struct handle *handle, word *buffer) { handle->registers[1] = (word)buffer; }
APART void start_described(const struct descriptor *what) { DMA = (word)what->buffer; }
APART void start_job(word *node) { DMA = (word)((struct job *)(node - 4))->buffer; }
APART void copy_bytes(volatile char *to, const char *from, word size) { while (size--) *to++ = *from++; }
APART void start_copied(void)
{
    struct descriptor first = {4, dma_copied}, second;
    memcpy(&second, &first, input);
    DMA = (word)second.buffer;
}
APART void start_bytewise(void)
{
    word *first = dma_bytewise, *second;
    copy_bytes((char *)&second, (char *)&first, sizeof first);
    DMA = (word)second;
}
APART void start_by_node(void)
{
    volatile struct job job;
    job.buffer = dma_before_node;
    output = *job.buffer;
    start_job((word *)&job.node);
}

word dma_by_distance[4], *mirrored[1] = {dma_by_distance};
APART void store_at(word **from, word distance) { AT((word)from + distance) = (word)*from; }
APART void mirror(word **from, word *to) { store_at(from, (word)to - (word)from); }

APART void through_memory(void)
{
    struct descriptor local = {4, dma_in_frame};
    start_described(&local);
    start(list[input & 1]);
    dma_descriptor.buffer = dma_described;
    start(&dma_descriptor);
    free_mailbox = dma_unread;
    start_with(&handle_of_dma, dma_in_handle);
    AT(0x40020000 + (input << 10)) = (word)dma_to_port;
    volatile union { word *pointer; float number; } pun = {dma_as_float};
    *(volatile float *)&DMA = pun.number;
    mirror(mirrored, (word *)&DMA);
    start_copied(), start_bytewise(), start_by_node();
}

word dma_tenth[4], dma_handed_on[4], dma_variadic[4], dma_variadic_late[4];
#define NINE word a, word b, word c, word d, word e, word f, word g, word h, word i
APART void start_tenth(NINE, word *buffer) { DMA = (word)buffer + a + b + c + d + e + f + g + h + i; }
APART void hand_on(NINE, word *buffer) { start_tenth(a, b, c, d, e, f, g, h, i, buffer); }
APART void start_all(int count, ...)
{
    va_list buffers;
    va_start(buffers, count);
    while (count--) DMA = (word)va_arg(buffers, void *);
    va_end(buffers);
}

APART void through_the_stack(void)
{
    start_tenth(input, input, input, input, input, input, input, input, input, dma_tenth);
    hand_on(input, input, input, input, input, input, input, input, input, dma_handed_on);
}
APART void through_a_list(void) { start_all(input, dma_variadic, 0, 0, 0, 0, 0, 0, 0, dma_variadic_late); }

/* The end of one array is the start of another, whichever way round they lie. */
static word free_before[4], dma_by_its_end[4], free_after[4];
APART void start_before(word *end) { DMA = (word)(end - input); }
APART void through_an_end(void)
{
    free_before[input]++, free_after[input]++;
    start_before(dma_by_its_end + 4);
}

IN(".noinit") word attribute_kept;
IN(".bss.buffers") word attribute_in_disguise;
word script_named = 1, early_clock = 16, maintained_buffer[64], region_guard[8];
const word free_early_constant[2] = {3, 4};
extern word neighbour_first[], neighbour_low[], neighbour_high[];

word aliased_by_a_sum[4], aliased_bits, aliased_past_cache[4];
const word programmed_setting[2] = {1}, programmed_page[64] __attribute__((aligned(256))) = {1};
APART void program(const word *to, word value) { AT(to) = value; }

const word tested_above[4] = {1}, tested_in_range[4] = {2}, tested_by_bound[4] = {3};
word tested_by_mask[4], fetched_routine[4], fetched_vectors[16];
APART void if_in_ram(const void *it) { if ((word)it >= 0x24000000) output = 1; }
APART void if_in_flash(const void *it) { if ((word)it - 0x08000000 < 0x60000) output = 2; }
APART void if_on_heap(const void *it) { extern word end[]; if ((word *)it >= end) output = 3; }
APART void if_in_sram(const void *it) { if (((word)it & 0xfff00000) == 0x24000000) output = 4; }

APART void run_routine(void) { ((void (*)())((word)fetched_routine | 1))(0, 0, 0, 0, 0, 0, 0, 0); }

APART void staying(void)
{
    if_in_ram(tested_above), if_in_flash(tested_in_range);
    if_on_heap(tested_by_bound), if_in_sram(tested_by_mask);
    run_routine();
    AT(0xe000ed08) = (word)fetched_vectors;
    AT(0x22000000 + ((word)&aliased_bits - 0x20000000) * 32 + 12) = 1;
    output = AT((word)aliased_past_cache | 0x10000000);
    output = AT((word)aliased_by_a_sum + 0x10000000);
    program(programmed_setting, input);
    AT(0x40022014) = (word)programmed_page;
    output = attribute_kept + attribute_in_disguise + script_named + early_clock;
    output = AT(neighbour_first + 1);
    for (volatile word *each = neighbour_low; each <= neighbour_high; each++) output = *each;
    for (word at = (word)maintained_buffer; at < (word)(maintained_buffer + 64); at += 32) AT(0xe000ef68) = at;
    AT(0xe000ed9c) = (word)region_guard | 0x17;
}

APART int main(void)
{
#ifdef EXTRA
    EXTRA;
#else
    through_registers(), through_memory(), through_the_stack(), through_a_list(), through_an_end();
#endif
    harmless(), staying();
    return 0;
}

APART void set_clock(void) { early_clock = free_early_constant[AT(0x40023800) & 1]; }

APART void reset(void)
{
    set_clock();
    for (volatile word *to = _sdata, *from = _sidata; to < _edata;) *to++ = *from++;
    memset(_sbss, 0, (char *)_ebss - (char *)_sbss);
    for (main();;) {}
}

#ifdef __arm__
IN(".vectors") void *const vectors[] = {_estack, reset};
#else
__asm__(".pushsection .vectors, \"ax\"\n.global entry\nentry: la sp, _estack\ntail reset\n.popsection");
#endif
