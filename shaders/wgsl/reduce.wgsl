// A team of threads shares each row, or each four rows where those are adjacent in memory. Every reduction is one
// pass over the row, and the elements' results are one more.
var<workgroup> partial: array<vec4u, {{threads}}>;

@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
  let thread = i32(local);
  let team = {{team}};
  let teams = quotient({{threads}}, team);
  // Neighbouring threads read neighbouring addresses.
#if columns
  let gap = teams;
  let member = quotient(thread, teams);
  let row = 4 * (i32(id.y * grid.x + id.x) * teams + modulo(thread, teams));
#else
  let gap = 1;
  let member = modulo(thread, team);
  let row = i32(id.y * grid.x + id.x) * teams + quotient(thread, team);
#end
  let len = select(0, {{len}}, row < {{rows}});

#for s stages
  var total{{s}} = {{identity{{s}}}};
  for (var i = member * {{lanes}}; i < len; i += team * {{lanes}}) {
{{terms{{s}}}}
    total{{s}} = merge{{s}}(total{{s}}, {{term{{s}}}});
  }
#if fold_lanes
  total{{s}} = merge{{s}}(total{{s}}, total{{s}}.zwxy);
  total{{s}} = merge{{s}}(total{{s}}, total{{s}}.yxwz);
#end
  // In each round, a member takes in what three others have.
  for (var members = team; members > 1; members = (members + 3) >> 2u) {
    let kept = (members + 3) >> 2u;
    partial[thread] = {{to_words{{s}}}}(total{{s}});
    workgroupBarrier();
    for (var other = kept; member < kept && other < members; other += kept) {
      total{{s}} = merge{{s}}(total{{s}}, {{from_words{{s}}}}(partial[thread + other * gap]));
    }
    workgroupBarrier();
  }
#if columns
  let {{result{{s}}}} = total{{s}};
#else
  partial[thread] = {{to_words{{s}}}}(total{{s}});
  workgroupBarrier();
  // Once the compiler sees that the lanes are equal, it does a row's divisions and roots only once.
  let {{result{{s}}}} = {{from_words{{s}}}}(partial[thread - member].xxxx);
  workgroupBarrier();
#end
#end

#if stores_elements
  for (var i = member * {{lanes}}; i < len; i += team * {{lanes}}) {
    let index = row * len + i;
{{element_stores}}
  }
#end
#if stores_rows
#if stores_elements
  // A variable that is updated for each row may have been read above.
  storageBarrier();
#end
  if (member == 0 && len > 0) {
    let i = 0;
{{row_stores}}
  }
#end
}
