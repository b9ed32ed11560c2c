// One fragment for every four elements.
out uvec4 result;

void main() {
  result = uvec4(0u);
#if appends
  int i = 4 * fragment({{shift}}) - {{first}};
  if (i < 0 || i >= {{count}}) discard;
#else
  int i = 4 * fragment({{shift}});
  if (i >= {{count}}) return;
#end
#if has_head
  uvec4 given = head(i);
#end
{{body}}
}
