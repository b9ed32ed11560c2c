// One thread for every four elements.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) local: u32) {
  let i = 4 * i32((id.y * grid.x + id.x) * {{threads}} + local);
  if (i >= {{count}}) { return; }
#if has_head
  let given = head(i);
#end
{{body}}
}
