#include_next <net/sock.h>
#include <linux/socket.h>
