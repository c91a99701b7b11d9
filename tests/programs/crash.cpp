// A host crash as users meet one: many threads, long template names, and values that the optimiser dropped.
#include <atomic>
#include <map>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

namespace storage {
template <unsigned long Capacity, typename Key, typename Value> struct thread_safe_buffer {
    struct { int used, spare; } counts = {3, 4};
    Value *slots = nullptr;

    __attribute__((noinline)) void push_back(const Key &key, int position, int unused)
    {
        *(volatile char *)(slots + position) = 1;
    }
};
}

int main()
{
    static std::atomic<int> started;
    for (int i = 0; i < 12; i++)
        std::thread([] { started++; for (;;) pause(); }).detach();
    while (started < 12) {}
    static storage::thread_safe_buffer<19981223, std::string, std::map<std::string, std::vector<double>>> buffer;
    buffer.push_back("key", getpid() > 0, getppid());
}
