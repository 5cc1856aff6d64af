/* rb_thread_current as Ruby has it, for the compiler to give each model of thread-local storage. */
__thread long **ruby_current_ec;

long rb_thread_current(void) { return ruby_current_ec[6][2]; }

int rb_iseq_eval_main(void) { return 0; }

int main(void) { return 0; }
