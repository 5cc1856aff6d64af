namespace shapes {
__attribute__((noipa)) int area(int side) { return side * side; }
__attribute__((noipa)) int area(int width, int height) { return width * height; }
}

int main() { return shapes::area(0) + shapes::area(0, 1); }
