/* talker MODE [WORDS...]: a program that is awkward to share a terminal with. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct point { int x, y; };
struct shape { struct point corner; int sides[300]; const char *label; };

int main(int argc, char **argv)
{
    struct shape shape = {{1, 2}, {7}, "[b]a[i][/x] \033[31m"};
    char line[100];
    shape.corner.y++;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!strcmp(argv[1], "arguments"))
        for (int i = 2; i < argc; i++)
            printf("<%s>\n", argv[i]);
    if (!strcmp(argv[1], "environment"))
        printf("%s %s\n", getenv(argv[2]), getcwd(line, sizeof line));
    if (!strcmp(argv[1], "forge"))
        printf("*stopped,reason=\"exited-normally\"\n9^done\n[/x] a[i] \033]0;title\007\nno newline");
    if (!strcmp(argv[1], "echo"))
        for (puts("ready"); fgets(line, sizeof line, stdin);)
            printf("got %s", line);
    while (!strcmp(argv[1], "flood"))
        printf("line %d of a flood\n", shape.corner.x++);
    if (!strcmp(argv[1], "deaf")) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
    }
    if (!strcmp(argv[1], "deaf") || !strcmp(argv[1], "wait"))
        for (puts("ready");; shape.corner.x++)
            usleep(1000);
    return 9;
}
