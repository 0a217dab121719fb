; Stands in for the runtime's allocator in an object file. Each thread keeps a list of its blocks,
; newest first. `mlir_runtime::abi::names` says what these functions do.

; The next entry, the block, how many blocks came before it, and whether the next sweep keeps it.
%entry = type { ptr, ptr, i64, i1 }

@mlir_exec_newest = internal thread_local global ptr null
@mlir_exec_count = internal thread_local global i64 0

declare ptr @malloc(i64)
declare void @free(ptr)
declare void @abort()

define ptr @mlir_exec_malloc(i64 %size) {
  %block = call ptr @malloc(i64 %size)
  %entry = call ptr @malloc(i64 32)
  %no_entry = icmp eq ptr %entry, null
  br i1 %no_entry, label %failed, label %record
failed:
  call void @abort()
  unreachable
record:
  %next = load ptr, ptr @mlir_exec_newest
  %serial = load i64, ptr @mlir_exec_count
  %linked = insertvalue %entry zeroinitializer, ptr %next, 0
  %filled = insertvalue %entry %linked, ptr %block, 1
  %numbered = insertvalue %entry %filled, i64 %serial, 2
  store %entry %numbered, ptr %entry
  store ptr %entry, ptr @mlir_exec_newest
  %count = add i64 %serial, 1
  store i64 %count, ptr @mlir_exec_count
  ret ptr %block
}

; The link that leads to the entry of a block, or the null link at the end of the list.
define ptr @mlir_exec_find(ptr %block) {
start:
  br label %look
look:
  %link = phi ptr [ @mlir_exec_newest, %start ], [ %entry, %compare ]
  %entry = load ptr, ptr %link
  %at_end = icmp eq ptr %entry, null
  br i1 %at_end, label %done, label %compare
compare:
  %fields = load %entry, ptr %entry
  %own = extractvalue %entry %fields, 1
  %found = icmp eq ptr %own, %block
  br i1 %found, label %done, label %look
done:
  ret ptr %link
}

define void @mlir_exec_unlink(ptr %link) {
  %entry = load ptr, ptr %link
  %at_end = icmp eq ptr %entry, null
  br i1 %at_end, label %done, label %unlink
unlink:
  %next = load ptr, ptr %entry
  store ptr %next, ptr %link
  call void @free(ptr %entry)
  br label %done
done:
  ret void
}

define void @mlir_exec_free(ptr %block) {
  %link = call ptr @mlir_exec_find(ptr %block)
  call void @mlir_exec_unlink(ptr %link)
  call void @free(ptr %block)
  ret void
}

define i64 @mlir_exec_mark() {
  %count = load i64, ptr @mlir_exec_count
  ret i64 %count
}

define void @mlir_exec_keep(ptr %block) {
  %link = call ptr @mlir_exec_find(ptr %block)
  %entry = load ptr, ptr %link
  %at_end = icmp eq ptr %entry, null
  br i1 %at_end, label %done, label %keep
keep:
  %kept = getelementptr %entry, ptr %entry, i64 0, i32 3
  store i1 true, ptr %kept
  br label %done
done:
  ret void
}

; Frees the blocks since a mark that are not kept. If %leaves, it forgets those that are.
define void @mlir_exec_clear(i64 %mark, i1 %leaves) {
start:
  br label %look
look:
  %link = phi ptr [ @mlir_exec_newest, %start ], [ %link, %forget ], [ %entry, %decide_kept ]
  %entry = load ptr, ptr %link
  %at_end = icmp eq ptr %entry, null
  br i1 %at_end, label %done, label %decide
decide:
  %fields = load %entry, ptr %entry
  %block = extractvalue %entry %fields, 1
  %serial = extractvalue %entry %fields, 2
  %is_kept = extractvalue %entry %fields, 3
  %kept = getelementptr %entry, ptr %entry, i64 0, i32 3
  store i1 false, ptr %kept
  %is_new = icmp uge i64 %serial, %mark
  %spared = xor i1 %is_new, true
  %stays = or i1 %spared, %is_kept
  br i1 %stays, label %decide_kept, label %release
decide_kept:
  %is_given = and i1 %is_new, %leaves
  br i1 %is_given, label %forget, label %look
release:
  call void @free(ptr %block)
  br label %forget
forget:
  call void @mlir_exec_unlink(ptr %link)
  br label %look
done:
  ret void
}

define void @mlir_exec_sweep(i64 %mark) {
  call void @mlir_exec_clear(i64 %mark, i1 false)
  ret void
}

define void @mlir_exec_leave(i64 %mark) {
  call void @mlir_exec_clear(i64 %mark, i1 true)
  ret void
}
