int old_answer(void) { return 41; }
int new_answer(void) { return 42; }
asm(".symver old_answer, answer@V1; .symver new_answer, answer@@V2");
