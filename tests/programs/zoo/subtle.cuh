// It has no code, so no line table names it.
struct Shape {
    int sides[2], area;
};

template <typename T> struct Sheet {
    using Index = int;
    const T *cells;
    Shape shape;
    const Index *order;
};
