// One fragment for every four rows. Each reduction is one pass along them.
out uvec4 result;

void main() {
  result = uvec4(0u);
  int row = 4 * fragment({{shift}});
  if (row >= {{rows}}) return;
#for s stages
  {{type{{s}}}} {{result{{s}}}} = {{identity{{s}}}};
  for (int i = 0; i < {{len}}; i++) {
{{terms{{s}}}}
    {{result{{s}}}} = merge{{s}}({{result{{s}}}}, {{term{{s}}}});
  }
#end
  int i = 0;
{{row_stores}}
}
