/* The C library has a header of this name too, without these values, which every supported kernel shares. */
#include_next <linux/sched.h>

#define TASK_RUNNING 0
#define TASK_INTERRUPTIBLE 1
#define TASK_UNINTERRUPTIBLE 2
#define TASK_COMM_LEN 16
#define PF_KTHREAD 0x00200000
