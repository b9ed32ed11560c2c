// One fragment for every four elements.
out uvec4 result;

void main() {
  result = uvec4(0u);
  int i = 4 * fragment({{shift}});
  if (i >= {{count}}) return;
#if has_head
  uvec4 given = head(i);
#end
{{body}}
}
