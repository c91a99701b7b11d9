// Host values of every kind that cudaview reads by itself. Stop in `inspect`, and look at its caller.
#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

int total;
using Weights = std::vector<float>;
struct Named { std::string name; };
struct Layer : Named { Weights weights; int depth; union { int tag; float scale; }; };
struct Huge { int count; char bytes[100000]; };

void inspect() {}

int main(int argc, char **argv)
{
    for (int n = 0; n < 5; n++) total += n;
    Weights weights{1, 2.5, 3}, none;
    std::vector<int> many(argc > 1 ? atoi(argv[1]) : 1000, 7);
    std::vector<bool> flags{true, false, true};
    std::vector<std::vector<int>> grid{{1, 2}, {3}};
    std::vector<std::string> words{"a, b", "}{"};
    std::string name = "run-a", binary("a\0b", 3), empty, page(5000, 'y');
    std::string_view view(name.data(), 3);
    std::array<short, 3> shape{4, 5, 6};
    std::array<int, 50000> table{9};
    std::map<int, double> rates{{3, 0.25}, {1, 0.5}, {2, 8}};
    std::map<std::string, Weights> by_name{{"w", {1, 2}}};
    std::map<int, int> squares;
    for (int n = 0; n < 1000; n++) squares[n] = n * n;
    std::set<int> ranks{7, 3};
    std::unordered_map<std::string, int> ids{{"cat", 4}};
    std::optional<int> limit = 12, no_limit;
    std::unique_ptr<Layer> owner(new Layer{{"conv"}, {8, 9}, 2, {1}}), no_owner;
    std::shared_ptr<int> shared = std::make_shared<int>(42);
    Layer layer{{"fc"}, {4}, 1, {0}};
    const Weights &alias = weights;
    int &counter = total;
    char large[100000] = "big";
    Huge huge{5};
    rates[1] = weights[0];  // so that cuda-gdb could call these operators
    inspect();
    return 0;
}
