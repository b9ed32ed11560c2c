#version 300 es
// The vertex shader of an append: a triangle that covers the lines of the texture in which its rows are, and few more.
uniform highp usampler2D b0;

void main() {
  int first = clamp(int(texelFetch(b0, ivec2(0), 0).x), 0, {{last}}) * ({{inner}} / 4);
  int top = first >> {{shift}};
  int lines = ((first + {{count}} / 4 - 1) >> {{shift}}) + 1 - top;
  float y = gl_VertexID == 2 ? float(top + 2 * lines) + 0.5 : float(top) - 0.25;
  gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, 2.0 * y / float({{height}}) - 1.0, 0.0, 1.0);
}
